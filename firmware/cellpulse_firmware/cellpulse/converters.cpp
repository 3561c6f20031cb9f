#include "converters.h"

#include <Wire.h>
#include <avr/sleep.h>

#include "pins.h"
#include "settings.h"
#include "ticks.h"

static const float BANDGAP_V = 1.1;  // give or take 10 %, until calibrated
static const uint8_t BANDGAP_MUX = _BV(REFS0) | 14;
static float supply_v = 5;

static uint8_t sensor() { return settings.sensor; }

EMPTY_INTERRUPT(ADC_vect);

// The mean of some conversions, in counts. The chip rounds down, so half a count is added.
static float oversample(uint8_t conversions) {
  uint16_t sum = 0;
  for (uint8_t k = 0; k < conversions; k++) {
    ADCSRA |= _BV(ADSC);
    sleep_enable();
    cli();
    while (ADCSRA & _BV(ADSC)) {
      sei();  // takes effect after the next instruction, so the wake-up cannot be missed
      sleep_cpu();
      cli();
    }
    sei();
    sum += ADC;
  }
  return float(sum) / conversions + 0.5;
}

// The input rests on the bandgap between readings, because that is slow to settle.
static float read_pin(uint8_t channel, uint8_t conversions) {
  ADMUX = _BV(REFS0) | channel;
  oversample(1);
  const float share = oversample(conversions) / 1024;
  ADMUX = BANDGAP_MUX;
  return share;
}

float pin_share(uint8_t channel) { return read_pin(channel, 1); }
float pin_v(uint8_t channel) { return pin_share(channel) * supply_v; }

static bool bus_failed;

static void write_register(uint8_t index, uint16_t value) {
  if (bus_failed) return;
  Wire.beginTransmission(uint8_t(settings.address));
  Wire.write(index);
  Wire.write(highByte(value));
  Wire.write(lowByte(value));
  bus_failed = Wire.endTransmission() != 0;
}

static uint16_t read_register(uint8_t index) {
  if (bus_failed) return 0;
  const uint8_t address = settings.address;
  Wire.beginTransmission(address);
  Wire.write(index);
  bus_failed = Wire.endTransmission() != 0 || Wire.requestFrom(address, uint8_t(2)) != 2;
  const uint8_t high = Wire.read(), low = Wire.read();
  return word(high, low);
}

// Each chip is configured anew for every conversion, so it can never be one that has reset itself,
// and must then say that it is done, so a frozen one is noticed. Times allow for a slow oscillator.

static int16_t convert_ads1115(uint16_t inputs_and_range) {
  const uint16_t CONFIG = 0x81E3 | inputs_and_range;  // start one, at 860/s, with no comparator
  write_register(1, CONFIG);
  nap_us(1350);
  if (read_register(1) != CONFIG) bus_failed = true;  // its top bit is set again once idle
  return read_register(0);
}

static void read_ads1115(Conversion& c) {
  const int16_t cell = convert_ads1115(0x0000);  // AIN0 - AIN1, 6.144 V
  const int16_t shunt = settings.shunt_ohm > 0 ? convert_ads1115(0x3A00) : 0;  // AIN2 - AIN3, 0.256 V
  c.cell_v = cell * 187.5e-6 * settings.divider;
  c.shunt_v = shunt * 7.8125e-6;
  c.clipped = cell == 32767;
}

static void read_ina226(Conversion& c) {
  write_register(0, 0x4293);  // once: 4 x (332 us shunt + 332 us bus)
  nap_us(3000);
  if (!(read_register(6) & 0x0008)) bus_failed = true;
  c.shunt_v = int16_t(read_register(1)) * 2.5e-6;
  c.cell_v = read_register(2) * 1.25e-3;
}

static void read_ina219(Conversion& c) {
  write_register(0, 0x1CCB);  // once: 16 V and 320 mV ranges, 2 x 532 us each
  nap_us(2450);
  const uint16_t bus = read_register(2);
  if (!(bus & 0x0002)) bus_failed = true;
  c.shunt_v = int16_t(read_register(1)) * 10e-6;
  // It reads the voltage at IN-, which is past the shunt unless that is wired the other way round.
  c.cell_v = (bus >> 3) * 4e-3 + (settings.current_gain > 0 ? c.shunt_v : 0);
}

static void read_a0(Conversion& c) {
  const float share = read_pin(CELL_CHANNEL, 16);
  c.cell_v = share * supply_v * settings.divider;
  c.clipped = share > 1022.0 / 1024;
}

void converters_begin() {
  ADMUX = BANDGAP_MUX;
  ADCSRA |= _BV(ADIE);
  Wire.begin();
  Wire.setClock(200000);
  Wire.setWireTimeout(2000, true);
}

Conversion convert() {
  Conversion c = {};
  bus_failed = false;
  if (sensor() == SENSOR_A0 || settings.drain_sense) {
    supply_v = BANDGAP_V * 1024 / oversample(sensor() == SENSOR_A0 ? 8 : 1);
  }
  switch (sensor()) {
    case SENSOR_A0: read_a0(c); break;
    case SENSOR_ADS1115: read_ads1115(c); break;
    case SENSOR_INA226: read_ina226(c); break;
    default: read_ina219(c);
  }
  c.failed = bus_failed || supply_v < 3.3 || supply_v > 6.5;
  c.clipped |= fabs(c.shunt_v) > shunt_range_v();
  return c;
}

// A little under each chip's full scale.
float shunt_range_v() {
  return sensor() == SENSOR_ADS1115 ? 0.2555 : sensor() == SENSOR_INA226 ? 0.0818 : 0.319;
}

float voltage_step_v() {
  switch (sensor()) {
    case SENSOR_A0:  // a step of the supply's reading moves the result too
      return supply_v / 1024 * hypot(settings.divider, settings.full_v / BANDGAP_V);
    case SENSOR_ADS1115: return 187.5e-6 * settings.divider;
    case SENSOR_INA226: return 1.25e-3;
    default: return 4e-3;
  }
}
