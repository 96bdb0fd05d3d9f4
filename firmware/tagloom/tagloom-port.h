/* What differs between radios. Each tagloom-port-*.c compiles to nothing on the other targets. */
#ifndef TAGLOOM_PORT_H_
#define TAGLOOM_PORT_H_

#include "contiki.h"
#include "dev/radio.h"

#include <stdbool.h>

/*
 * PORT_CARRIER_LEAD_US, PORT_CARRIER_TAIL_US: how long the carrier takes to start, and to stop.
 * PORT_UNTIMED_TX_US, PORT_UNTIMED_RX_US: radio time of each frame and each wait that passes outside the driver.
 * PORT_PREPARE_LISTENS: the driver's prepare() turns the receiver on.
 * PORT_SEND_DEFER_US: how far into its slot a frame can wait. That spares such a receiver, and gives the
 *   process the time to make a window's next frame.
 * PORT_WAKE_US: how long the processor takes from its deepest sleep to the first step of a read or a carrier.
 * PORT_SLEEP_MODE: that sleep, as the data sheet numbers it. A simulated mote stands for a ready Firefly.
 */
#if CONTIKI_TARGET_COOJA
#define PORT_DRIVER __real_cooja_radio_driver
#define PORT_SHIM __wrap_cooja_radio_driver
#define PORT_CARRIER_LEAD_US 0
#define PORT_CARRIER_TAIL_US 0
/* A simulated radio starts at once, and its frame after the preamble. These are a Firefly's times. */
#define PORT_UNTIMED_TX_US (192 + 160)
#define PORT_UNTIMED_RX_US 250
#define PORT_PREPARE_LISTENS 0
#define PORT_SEND_DEFER_US 0
#define PORT_WAKE_US 0
#define PORT_SLEEP_MODE (TAGLOOM_CONF_PLANNED ? 2 : 0)
#elif CONTIKI_TARGET_ZOUL
#define PORT_DRIVER __real_cc2538_rf_driver
#define PORT_SHIM __wrap_cc2538_rf_driver
#define PORT_CARRIER_LEAD_US 192
#define PORT_CARRIER_TAIL_US 0
#define PORT_UNTIMED_TX_US 0
#define PORT_UNTIMED_RX_US 0
#define PORT_PREPARE_LISTENS 1
#define PORT_SEND_DEFER_US 1200
#define PORT_WAKE_US 600 /* the data sheet's 136 us, 300 us for the crystal, and the way to the cell */
#define PORT_SLEEP_MODE (LPM_CONF_ENABLE ? LPM_CONF_MAX_PM : 0)
#elif CONTIKI_TARGET_IOTLAB
#define PORT_DRIVER __real_rf2xx_driver
#define PORT_SHIM __wrap_rf2xx_driver
#define PORT_CARRIER_LEAD_US 300
#define PORT_CARRIER_TAIL_US 900 /* only a reset ends the test mode */
#define PORT_UNTIMED_TX_US 0
#define PORT_UNTIMED_RX_US 0
#define PORT_PREPARE_LISTENS 0
#define PORT_SEND_DEFER_US 0
#define PORT_WAKE_US 200
#define PORT_SLEEP_MODE 0
#endif

/* For data that is dead whenever the processor sleeps. It may lie in the half of RAM that power mode 2 loses. */
#if CONTIKI_TARGET_ZOUL && PORT_SLEEP_MODE >= 2
#define PORT_LOST_IN_SLEEP __attribute__((section(".nrdata")))
#else
#define PORT_LOST_IN_SLEEP
#endif

extern const struct radio_driver PORT_DRIVER, PORT_SHIM;

#define PORT_NO_ENERGY_DBM -200 /* below any threshold that a plan can set */

void tagloom_port_init(void);
void tagloom_port_serial_input(int (*handler)(unsigned char));

/* These three are called with the radio off and the channel set. The last two leave it off. */
void tagloom_port_carrier_on(void);
void tagloom_port_carrier_off(void);
/* The power on the channel over 128 us, or PORT_NO_ENERGY_DBM if it is too little for the radio to tell. */
int tagloom_port_energy_dbm(void);

/* The parameters that the driver lacks. */
radio_result_t tagloom_port_get_value(radio_param_t param, radio_value_t *value);
radio_result_t tagloom_port_set_value(radio_param_t param, radio_value_t value);

/* When the busy-wait that follows will time out. A simulated mote must be woken then. */
#if CONTIKI_TARGET_COOJA
void tagloom_port_wake_at(rtimer_clock_t time);
#else
#define tagloom_port_wake_at(time) ((void)(time))
#endif

/* On cooja: let the mote run until it waits. The news is a frame, serial input or a process's timer. */
void tagloom_port_tick(bool devices_have_news);

#endif /* TAGLOOM_PORT_H_ */
