// A little of everything, for a spread of prologues.
use std::collections::BTreeMap;

fn main() {
    let mut words: BTreeMap<String, usize> = BTreeMap::new();
    for word in "to be or not to be that is the question".split(' ') {
        *words.entry(word.to_uppercase()).or_default() += 1;
    }
    println!("{:?} {:.2}", words, words.len() as f64 / 3.0);
}
