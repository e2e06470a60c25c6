// After SIGUSR1, three threads each write to a variable 100 times and read it 10 times. One is the main
// thread, one was running before the signal, and one starts after it. So do a child and the next program.
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

volatile int watched;
char large[24];
static pthread_barrier_t signalled;

static void *touch(void *barrier)
{
	if (barrier)
		pthread_barrier_wait(barrier);
	for (int i = 1; i <= 100; i++)
		watched = i;
	for (int i = 0; i < 10; i++)
		(void)watched;
	return 0;
}

int main(int argc, char **argv)
{
	pthread_t early, late;
	sigset_t signals;
	int received;

	if (argc > 1)
		return touch(0) != 0;
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, 0);
	pthread_barrier_init(&signalled, 0, 2);
	pthread_create(&early, 0, touch, &signalled);
	sigwait(&signals, &received);

	pthread_create(&late, 0, touch, 0);
	touch(&signalled);
	pthread_join(early, 0);
	pthread_join(late, 0);
	if (fork() == 0)
		return touch(0) != 0;
	wait(0);
	return execl(argv[0], argv[0], "again", (char *)0);
}
