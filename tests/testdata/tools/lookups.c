// Looks up hosts in ways that ask no server.
#include <netdb.h>

int main(void) {
	struct addrinfo *found, numeric = {.ai_flags = AI_NUMERICHOST};
	struct hostent host, *result;
	char room[1024];
	int error;
	getaddrinfo("127.0.0.2", 0, &numeric, &found);
	getaddrinfo("no number", 0, &numeric, &found);
	gethostbyname("127.0.0.3");
	gethostbyname2("127.0.0.4", AF_INET6);
	gethostbyname_r("127.0.0.5", &host, room, sizeof room, &result, &error);
	gethostbyname2_r("127.0.0.6", AF_INET, &host, room, 1, &result, &error);
	return 0;
}
