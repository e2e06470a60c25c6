// One of several libraries of one name. Its function gets the library's VERSION.
void plugin_step(int version) {}

void plugin_run(void) {
	for (int i = 0; i < 10; i++)
		plugin_step(VERSION);
}
