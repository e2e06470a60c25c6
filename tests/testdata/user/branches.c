// Each function makes a conditional tail call, and returns 1 if it is taken. main counts those that are.
#define EACH(X) X(o) X(no) X(b) X(ae) X(e) X(ne) X(be) X(a) X(s) X(ns) X(p) X(np) X(l) X(ge) X(le) X(g)

#define DEFINE(c) int branch_##c(int, int); __asm__(".text\n.type branch_" #c ", @function\nbranch_" #c \
	": xor %eax, %eax\n cmp %esi, %edi\n j" #c " taken\n ret\n.size branch_" #c ", .-branch_" #c);
EACH(DEFINE)
__asm__(".type taken, @function\ntaken: mov $1, %eax\n ret\n.size taken, .-taken");

int main(void)
{
	const int values[] = {0, 1, 3, -1, -0x7fffffff - 1};
	int count = 0;
	for (int i = 0; i < 25; i++) {
#define CALL(c) count += branch_##c(values[i / 5], values[i % 5]);
		EACH(CALL)
	}
	return count != 25 * 8;
}
