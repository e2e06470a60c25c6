// Exceptions pass through traced functions, and one is caught in a traced function.
#include <string>

#define TRACED extern "C" __attribute__((noinline, weak))

TRACED int parse(int x)
{
	std::string kept(100, 'x'); // so that unwinding has work to do here
	if (x % 2)
		throw x;
	return x + kept.size();
}

TRACED int forwards(int x) { return parse(x); }

TRACED int catches(int x)
{
	try {
		return forwards(x) + 1;
	} catch (int thrown) {
		return -thrown;
	}
}

int main()
{
	int sum = 0;
	for (int i = 0; i < 4; i++)
		sum += catches(i);
	return sum != 200;
}
