// Does what its arguments say, in order:
//   linked     runs the library that it is linked to
//   load PATH  loads a library and runs it
//   own        calls own_step
//   pause      stops itself
//   leave      ends the main thread, and goes on in another
//   exec       goes on after an exec from another thread
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void plugin_run(void);
void own_step(int version) {}

static char *program;
static pthread_t main_thread;
static void follow(char **steps);

static void *after_main(void *steps) {
	pthread_join(main_thread, NULL);
	usleep(20000);
	follow(steps);
	return NULL;
}

static void *exec(void *steps) {
	*(char **)steps = program;
	execv(program, steps);
	_exit(1);
}

static void follow(char **steps) {
	for (pthread_t thread; *steps; steps++) {
		if (!strcmp(*steps, "load")) {
			((void (*)(void))dlsym(dlopen(*++steps, RTLD_NOW | RTLD_DEEPBIND), "plugin_run"))();
		} else if (!strcmp(*steps, "own")) {
			own_step(0);
		} else if (!strcmp(*steps, "pause")) {
			raise(SIGSTOP);
		} else if (!strcmp(*steps, "leave")) {
			pthread_create(&thread, NULL, after_main, steps + 1);
			pthread_exit(NULL);
		} else if (!strcmp(*steps, "exec")) {
			pthread_create(&thread, NULL, exec, steps);
			pause();
		} else {
			plugin_run();
		}
	}
	exit(0);
}

int main(int argc, char **argv) {
	program = argv[0];
	main_thread = pthread_self();
	follow(argv + 1);
}
