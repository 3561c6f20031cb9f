// cellpulse: measures one lithium cell at 100 Hz, switches a load, and guards the cell by itself.
// For an Uno or Nano (ATmega328P at 16 MHz). Wire it as in docs/hardware.md.
//
// Nothing runs in interrupts but the clock. Instead every wait calls keep_watch(), so that no
// amount of printing or saving delays a guard.

#include "commands.h"
#include "console.h"
#include "load.h"
#include "report.h"
#include "sensors.h"
#include "settings.h"
#include "ticks.h"

void setup() {
  ticks_begin();
  Serial.begin(115200);
  settings_load();
  load_begin();
  sensors_begin();
  report_greeting();
  ticks_start();
}

void keep_watch() {
  if (!take_tick()) return;
  const Sample sample = measure(load_is_on());
  report_queue(sample);
  load_step(sample);
}

void loop() {
  keep_watch();
  report_next();
  commands_read();
  load_save();
  if (!streaming) console_news();
  doze();
}
