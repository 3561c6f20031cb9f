// An ATmega328P in simavr, wired to a cell, a load and one of the four sensors.
// The chips follow their data sheets' registers. Nothing here is shared with the sketch.

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "avr_adc.h"
#include "avr_eeprom.h"
#include "avr_ioport.h"
#include "avr_twi.h"
#include "avr_uart.h"
#include "sim_avr.h"
#include "sim_core.h"
#include "sim_hex.h"

#define HZ 16e6
#define LINE_BYTES 65536
enum { A0, ADS1115, INA226, INA219 };
enum { WORKS, OPEN, SHORTED, FROZEN };
enum { EECR = 0x3F, ADMUX = 0x7C, TWBR = 0xB8, TWCR = 0xBC, UCSR0A = 0xC0, UBRR0L = 0xC4 };

// What a test may set, and then what it may read.
#define WORLD(X)                                                                                  \
  X(polarity, 1) X(capacity_ah, 2.5) X(depth, 0) X(forced_v, NAN) X(r0_ohm, 0.04) X(r1_ohm, 0.02) \
  X(tau_s, 2) X(lead_ohm, 0) X(load_ohm, 5.6) X(mosfet, WORKS) X(outside_a, 0)                    \
  X(temperature_c, 25) X(thermistor, WORKS) X(supply_v, 5) X(bandgap_v, 1.1) X(divider, 1)        \
  X(chip, A0) X(address, 0x40) X(bus, WORKS) X(shunt_ohm, 0) X(shunt_offset_v, 0) X(gain, 1)      \
  X(noise_steps, 0.4) X(host_baud, 115200)                                                        \
  X(time_s, 0) X(gate, 0) X(on_s, NAN) X(off_s, NAN) X(switchings, 0) X(blinks, 0) X(resets, 0)   \
  X(cell_v, 0) X(sensed_v, 0) X(drawn_a, 0) X(drawn_ah, 0) X(drawn_wh, 0) X(eeprom_writes, 0)     \
  X(asleep_s, 0)

typedef struct {
#define X(name, initial) double name;
  WORLD(X)
#undef X
  avr_t *avr;
  void (*chip_reset)(avr_t *);
  double rc_v, ready_s, eeprom_ready_s, receive_s;
  uint16_t registers[8], results[8], written;
  uint8_t pointer, position, converting;
  uint8_t sent[LINE_BYTES], received[LINE_BYTES];
  int sent_count, received_first, received_count;
  unsigned seed;
} Rig;

static double now_s(Rig *r) { return r->avr->cycle / HZ; }

static double noise(Rig *r) {
  double sum = 0;
  for (int k = 0; k < 3; k++) sum += 2.0 * rand_r(&r->seed) / RAND_MAX - 1;
  return sum * r->noise_steps;
}

static double open_circuit_v(Rig *r) {
  static const double depths[] = {0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.96, 1.0, 1.02};
  static const double volts[] = {4.19, 4.06, 3.9, 3.76, 3.66, 3.5, 3.35, 2.9, 2};
  if (!isnan(r->forced_v)) return r->forced_v;
  int k = 0;
  while (k < 7 && r->depth > depths[k + 1]) k++;
  double share = (r->depth - depths[k]) / (depths[k + 1] - depths[k]);
  return fmax(volts[k] + share * (volts[k + 1] - volts[k]), 0);
}

// The MOSFET's body diode carries a reversed cell's current. A polarity of 0 is an empty holder.
static int conducts(Rig *r) {
  return r->mosfet != OPEN && (r->gate || r->mosfet == SHORTED || r->polarity < 0);
}

static void advance_cell(Rig *r) {
  do {
    double step_s = fmin(now_s(r) - r->time_s, 0.005);
    double source_v = r->polarity * (open_circuit_v(r) - r->rc_v), inner_ohm = r->r0_ohm + r->lead_ohm;
    r->drawn_a = conducts(r) * source_v / (inner_ohm + r->load_ohm) + r->outside_a;
    r->cell_v = source_v - r->drawn_a * r->r0_ohm;
    r->sensed_v = source_v - r->drawn_a * inner_ohm;
    r->rc_v += (r->drawn_a * r->r1_ohm - r->rc_v) * -expm1(-step_s / r->tau_s);
    r->depth += r->drawn_a * step_s / 3600 / r->capacity_ah;
    r->drawn_ah += r->drawn_a * step_s / 3600;
    r->drawn_wh += r->drawn_a * r->cell_v * step_s / 3600;
    r->time_s += step_s;
  } while (now_s(r) - r->time_s > 1e-9);
}

static void on_gate(avr_irq_t *irq, uint32_t high, void *rig) {
  Rig *r = rig;
  if (r->gate == (high & 1)) return;
  advance_cell(r);
  r->gate = high & 1;
  *(r->gate ? &r->on_s : &r->off_s) = now_s(r);
  r->switchings += r->gate;
}

static void on_led(avr_irq_t *irq, uint32_t high, void *rig) { ((Rig *)rig)->blinks += high & 1; }

static double clamp(double value, double least, double most) { return fmin(fmax(value, least), most); }

static double pin_v(Rig *r, int channel) {
  double ntc = exp(3950 * (1 / (r->temperature_c + 273.15) - 1 / 298.15));
  switch (channel) {
    case 0: return r->chip == A0 ? r->sensed_v / r->divider : 0;
    case 1: return r->supply_v * (r->thermistor == WORKS ? ntc / (1 + ntc) : r->thermistor == OPEN);
    case 2: return conducts(r) ? 0.03 : r->sensed_v;
    default: return r->bandgap_v;
  }
}

// simavr scales by 1023 and has an ideal bandgap, so its inputs are bent to give the chip's count.
static void on_conversion(avr_irq_t *irq, uint32_t value, void *rig) {
  Rig *r = rig;
  advance_cell(r);
  int channel = r->avr->data[ADMUX] & 15;
  int count = clamp(pin_v(r, channel) / r->supply_v * 1024 + noise(r), 0, 1023);
  r->avr->avcc = channel == 14 ? 1100 * 1023 / (count + 0.5) : 10230;
  if (channel < 8) avr_raise_irq(avr_io_getirq(r->avr, AVR_IOCTL_ADC_GETIRQ, channel), 10 * count + 1);
}

static int16_t digitise(Rig *r, double value_v, double step_v, double least, double most) {
  return clamp(round(value_v / step_v + noise(r)), least, most);
}

static double ina219_time_s(int code) {
  static const double by_bits[] = {84e-6, 148e-6, 276e-6, 532e-6};
  return code & 8 ? 532e-6 * (1 << (code & 7)) : by_bits[code & 3];
}

// A negative shunt_ohm is one wired the other way round. Each chip's oscillator is 10 % slow.
static void start_conversion(Rig *r, uint16_t config) {
  advance_cell(r);
  double shunt_v = r->drawn_a * r->shunt_ohm + r->shunt_offset_v, length_s;
  double bus_v = r->sensed_v * r->gain;
  if (r->chip == ADS1115) {
    static const double ranges_v[] = {6.144, 4.096, 2.048, 1.024, 0.512, 0.256, 0.256, 0.256};
    static const double rates_hz[] = {8, 16, 32, 64, 128, 250, 475, 860};
    int inputs = config >> 12 & 7;
    double input_v = inputs == 0 ? fmax(bus_v / r->divider, -0.3) : inputs == 3 ? shunt_v : 0;
    if (!(config & 0x8000)) return;
    r->results[0] = digitise(r, input_v, ranges_v[config >> 9 & 7] / 32768, -32768, 32767);
    r->registers[1] &= 0x7FFF;
    length_s = 1 / rates_hz[config >> 5 & 7];
  } else if (r->chip == INA226) {
    static const double times_s[] = {140e-6, 204e-6, 332e-6, 588e-6, 1.1e-3, 2.116e-3, 4.156e-3, 8.244e-3};
    static const int averages[] = {1, 4, 16, 64, 128, 256, 512, 1024};
    if ((config & 3) != 3) return;
    r->results[1] = digitise(r, shunt_v, 2.5e-6, -32768, 32767);
    r->results[2] = digitise(r, bus_v, 1.25e-3, 0, 32767);
    r->registers[6] &= ~8;
    length_s = (times_s[config >> 6 & 7] + times_s[config >> 3 & 7]) * averages[config >> 9 & 7];
  } else {
    int most = 4000 << (config >> 11 & 3);
    if ((config & 3) != 3) return;
    r->results[1] = digitise(r, shunt_v, 10e-6, -most, most);
    r->results[2] = digitise(r, bus_v - fmax(r->shunt_ohm, 0) * r->drawn_a, 4e-3, 0, 4000) << 3 | 2;
    r->registers[2] &= ~2;
    length_s = ina219_time_s(config >> 7 & 15) + ina219_time_s(config >> 3 & 15);
  }
  r->converting = 1;
  r->ready_s = now_s(r) + 1.1 * length_s;
}

static void finish_conversion(Rig *r) {
  if (!r->converting || now_s(r) < r->ready_s || r->bus == FROZEN) return;
  r->converting = 0;
  if (r->chip == ADS1115) {
    r->registers[0] = r->results[0];
    r->registers[1] |= 0x8000;
  } else {
    r->registers[1] = r->results[1];
    r->registers[2] = r->results[2];
    if (r->chip == INA226) r->registers[6] |= 8;
  }
}

static void on_bus(avr_irq_t *irq, uint32_t value, void *rig) {
  Rig *r = rig;
  avr_twi_msg_t m = ((avr_twi_msg_irq_t){.u.v = value}).u.twi;
  avr_irq_t *answer = avr_io_getirq(r->avr, AVR_IOCTL_TWI_GETIRQ(0), TWI_IRQ_INPUT);
  r->avr->cycle += 9 * 2 * r->avr->data[TWBR];  // simavr ignores the bus's clock
  if (r->chip == A0 || r->bus == OPEN || m.addr >> 1 != r->address) return;
  finish_conversion(r);
  if (m.msg & TWI_COND_START) {
    r->position = 0;
    avr_raise_irq(answer, avr_twi_irq_msg(TWI_COND_ACK, m.addr, 1));
  } else if (m.msg & TWI_COND_WRITE) {
    if (r->position == 0) r->pointer = m.data & 7;
    r->written = r->written << 8 | m.data;
    if (r->position++ == 2) {
      r->registers[r->pointer] = r->written;
      if (r->pointer == (r->chip == ADS1115)) start_conversion(r, r->written);
    }
    avr_raise_irq(answer, avr_twi_irq_msg(TWI_COND_ACK, m.addr, 1));
  } else if (m.msg & TWI_COND_READ) {
    uint8_t byte = r->registers[r->pointer] >> (r->position++ ? 0 : 8);
    avr_raise_irq(answer, avr_twi_irq_msg(TWI_COND_READ, m.addr, byte));
  }
}

// With a line held low, no transfer ever completes.
static void on_bus_control(avr_t *avr, avr_io_addr_t at, uint8_t value, void *rig) {
  if (((Rig *)rig)->bus == SHORTED) avr->data[TWCR] &= ~1;
}

// simavr writes EEPROM at once, where the chip is busy for 3.4 ms.
static void on_eeprom_control(avr_t *avr, avr_io_addr_t at, uint8_t value, void *rig) {
  Rig *r = rig;
  if (!(value & 2)) return;
  r->eeprom_ready_s = now_s(r) + 3.4e-3;
  r->eeprom_writes++;
}

static uint8_t read_eeprom_control(avr_t *avr, avr_io_addr_t at, void *rig) {
  return (avr->data[EECR] & ~2) | (now_s(rig) < ((Rig *)rig)->eeprom_ready_s ? 2 : 0);
}

static double board_baud(Rig *r) {
  return HZ / (r->avr->data[UCSR0A] & 2 ? 8 : 16) / (r->avr->data[UBRR0L] + 1);
}

static uint8_t across_line(Rig *r, uint8_t byte) {
  return fabs(board_baud(r) / r->host_baud - 1) < 0.05 ? byte : 0xE0 | (byte & 6);
}

static void on_sent(avr_irq_t *irq, uint32_t byte, void *rig) {
  Rig *r = rig;
  if (r->sent_count < LINE_BYTES) r->sent[r->sent_count++] = across_line(r, byte);
}

static void on_reset(avr_t *avr) {
  Rig *r = avr->custom.data;
  if (r->chip_reset) r->chip_reset(avr);
  on_gate(NULL, 0, r);  // the pin floats, and the pull-down wins
  r->resets++;
}

static void on_sleep(avr_t *avr, avr_cycle_count_t cycles) {
  ((Rig *)avr->custom.data)->asleep_s += cycles / HZ;
}

static void no_log(avr_t *avr, const int level, const char *format, va_list values) {}

static void listen(Rig *r, uint32_t device, int signal, avr_irq_notify_t hook) {
  avr_irq_register_notify(avr_io_getirq(r->avr, device, signal), hook, r);
}

Rig *rig_new(unsigned seed) {
  Rig *r = calloc(1, sizeof *r);
#define X(name, initial) r->name = initial;
  WORLD(X)
#undef X
  r->seed = seed;
  avr_global_logger_set(no_log);
  avr_t *avr = r->avr = avr_make_mcu_by_name("atmega328p");
  avr_init(avr);
  avr->frequency = HZ;
  avr->vcc = avr->avcc = avr->aref = 5000;
  avr->codeend = avr->flashend;
  avr->custom.data = r;
  avr->sleep = on_sleep;
  r->chip_reset = avr->reset;
  avr->reset = on_reset;
  listen(r, AVR_IOCTL_IOPORT_GETIRQ('D'), 7, on_gate);
  listen(r, AVR_IOCTL_IOPORT_GETIRQ('B'), 5, on_led);
  listen(r, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_OUT_TRIGGER, on_conversion);
  listen(r, AVR_IOCTL_TWI_GETIRQ(0), TWI_IRQ_OUTPUT, on_bus);
  listen(r, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT, on_sent);
  avr_register_io_write(avr, TWCR, on_bus_control, r);
  avr_register_io_write(avr, EECR, on_eeprom_control, r);
  avr_register_io_read(avr, EECR, read_eeprom_control, r);
  return r;
}

double *rig_value(Rig *r, const char *wanted) {
#define X(name, initial) if (!strcmp(wanted, #name)) return &r->name;
  WORLD(X)
#undef X
  return NULL;
}

// The chip starts at the latest image loaded, so a bootloader goes last.
int rig_load(Rig *r, const char *path) {
  ihex_chunk_p chunks = NULL;
  int count = read_ihex_chunks(path, &chunks);
  for (int k = 0; k < count; k++) memcpy(r->avr->flash + chunks[k].baseaddr, chunks[k].data, chunks[k].size);
  if (count > 0) r->avr->pc = r->avr->reset_pc = chunks[0].baseaddr;
  return count;
}

uint8_t *rig_flash(Rig *r) { return r->avr->flash; }
uint8_t *rig_ram(Rig *r) { return r->avr->data; }

uint8_t *rig_eeprom(Rig *r) {
  avr_eeprom_desc_t whole = {.size = 1024};
  avr_ioctl(r->avr, AVR_IOCTL_EEPROM_GET, &whole);
  return whole.ee;
}

// By the reset pin, which leaves RAM as it was.
void rig_reset(Rig *r) {
  avr_reset(r->avr);
  avr_regbit_set(r->avr, r->avr->reset_flags.extrf);
  r->received_count = 0;
}

// Sends the program into a loop of one instruction, in unused flash.
void rig_hang(Rig *r, int with_interrupts) {
  while (r->avr->state != cpu_Sleeping) avr_run(r->avr);
  r->avr->pc = 0x7700;
  memcpy(r->avr->flash + r->avr->pc, "\xFF\xCF", 2);
  r->avr->state = cpu_Running;
  avr_sreg_set(r->avr, S_I, with_interrupts);
}

void rig_write(Rig *r, const uint8_t *bytes, int count) {
  for (int k = 0; k < count && r->received_count < LINE_BYTES; k++) {
    r->received[(r->received_first + r->received_count++) % LINE_BYTES] = bytes[k];
  }
}

static void deliver(Rig *r) {
  r->receive_s = fmax(r->receive_s, now_s(r) - 0.002);
  for (; r->received_count && r->receive_s <= now_s(r); r->received_count--) {
    uint8_t byte = across_line(r, r->received[r->received_first++ % LINE_BYTES]);
    avr_raise_irq(avr_io_getirq(r->avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_INPUT), byte);
    r->receive_s += 11.5 / r->host_baud;  // as fast as simavr takes them
  }
}

// Returns how many bytes the board sent, which are in `sent`; or -1 if it crashed.
int rig_run(Rig *r, double length_s, uint8_t *sent) {
  avr_t *avr = r->avr;
  for (avr_cycle_count_t end = avr->cycle + length_s * HZ; avr->cycle < end;) {
    uint32_t no_echo = 0;  // each reset turns it on again
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_echo);
    deliver(r);
    for (avr_cycle_count_t pause = avr->cycle + 8000; avr->cycle < pause;) {
      avr->run(avr);
      if (avr->state >= cpu_Done) return -1;
    }
  }
  advance_cell(r);
  int count = r->sent_count;
  memcpy(sent, r->sent, count);
  r->sent_count = 0;
  return count;
}
