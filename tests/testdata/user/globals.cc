// Global variables. With an argument, the program stops itself once it has changed them.
#include <signal.h>
#include <unistd.h>

struct config { int limit; char name[8]; };
config settings = {3, "first"};
const char *motto = "untouched";
namespace shop { long sold = -1; }
thread_local int own;

extern "C" __attribute__((noinline)) int sell(int n) { return shop::sold += n + own++; }

int main(int argc, char **) {
	static char text[] = "written";
	text[0] = 'W';
	motto = text;
	optind = 42; // the program has its own copy of this variable of libc's
	settings.limit += sell(5) + sell(2);
	getppid();
	if (argc > 1)
		raise(SIGSTOP);
	getuid();
	return 0;
}
