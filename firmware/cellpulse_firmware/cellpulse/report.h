// The frames that a host reads (docs/protocol.md).
#pragma once
#include "sensors.h"

extern bool streaming;  // frames for a host, in place of text for a person

void report_greeting();
void report_introduce();  // starts streaming, with the settings
void report_queue(const Sample& sample);  // prints nothing, so it is safe in the middle of a line
void report_next();  // at most one frame, and samples first
