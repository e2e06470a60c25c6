// Makes, counts and sorts words for ever, as a workload of optimised C++.
#include <algorithm>
#include <map>
#include <random>
#include <string>
#include <vector>

std::vector<std::string> make_words(std::mt19937 &random) {
	std::vector<std::string> words;
	for (int i = 0; i < 2000; i++) words.push_back("a word with the number " + std::to_string(random() % 500));
	return words;
}

std::size_t count_distinct(const std::vector<std::string> &words) {
	std::map<std::string, int> counts;
	for (const auto &word : words) counts[word]++;
	return counts.size();
}

int main() {
	std::mt19937 random;
	for (volatile std::size_t total = 0;;) {
		auto words = make_words(random);
		total = total + count_distinct(words);
		std::sort(words.begin(), words.end());
	}
}
