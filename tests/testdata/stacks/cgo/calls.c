#include <unistd.h>

void calledBack(void);
volatile long sink;

void in_c(void) {
	sink += getsid(1);
	calledBack();
	sink++;
}
