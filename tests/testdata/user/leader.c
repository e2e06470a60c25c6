// Calls hit once, ends its main thread, and calls hit ten times from another.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

void hit(void) {}

static char main_thread_state(void) {
	char state = 0;
	FILE *stat = fopen("/proc/self/stat", "r");
	if (!stat || fscanf(stat, "%*d %*s %c", &state) != 1)
		_exit(1);
	fclose(stat);
	return state;
}

static void *work(void *unused) {
	while (main_thread_state() != 'Z')
		usleep(1000);
	for (int i = 0; i < 10; i++)
		hit();
	_exit(0);
}

int main(void) {
	pthread_t worker;
	hit();
	pthread_create(&worker, NULL, work, NULL);
	pthread_exit(NULL);
}
