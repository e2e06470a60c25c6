// Each case calls getsid(TAG) from a known stack. FIRST and SECOND are set by the build.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void mark(int tag) { getsid(tag); }

void FIRST(void) { mark(1); }
void SECOND(void) { mark(2); }

void overloaded(void) __asm__("_ZN5shape4Area7computeEid");
void overloaded(void) { mark(3); }
void rust_legacy(void) __asm__("_ZN4demo5inner4work17h0123456789abcdefE");
void rust_legacy(void) { overloaded(); }
void rust_v0(void) __asm__("_RNvNtCs1234_4demo5outer3run");
void rust_v0(void) { rust_legacy(); }

__attribute__((noreturn)) void leave(void) { mark(4); _exit(0); }
void ends_in_a_call(void) { leave(); }
void follows_the_call(void) {}

void in_plugin(void) { mark(5); }

static void use_plugin(const char *path, int close) {
	void *plugin = dlopen(path, RTLD_NOW);
	((void (*)(void (*)(void)))dlsym(plugin, "enter"))(in_plugin);
	if (close)
		dlclose(plugin);
}

int main(int argc, char **argv) {
	for (argv++; *argv; argv++) {
		if (!strcmp(*argv, "calls")) {
			FIRST();
			SECOND();
		} else if (!strcmp(*argv, "mangled")) {
			rust_v0();
		} else if (!strcmp(*argv, "leave")) {
			ends_in_a_call();
		} else if (!strcmp(*argv, "open") || !strcmp(*argv, "borrow")) {
			use_plugin(argv[1], **argv == 'b');
			argv++;
		} else if (!strcmp(*argv, "fork") && fork()) {
			wait(NULL);
			break;
		} else if (!strcmp(*argv, "exec")) {
			execv(argv[1], argv + 1);
		}
	}
	return 0;
}
