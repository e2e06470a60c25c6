// A library with one relocation, for a tail call.
int elsewhere(int);
int passes_on(int n) { return elsewhere(n); }
int returns(int n) { return n + 1; }
