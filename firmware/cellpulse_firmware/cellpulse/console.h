// The readout for a person at a serial monitor, with no host.
#pragma once
#include <Arduino.h>

bool console_knows(const char* line);
void console_obey(const char* line);
void console_news();
