// Lines from the serial port: a host's frames, or what a person types.
#pragma once

void commands_read();
