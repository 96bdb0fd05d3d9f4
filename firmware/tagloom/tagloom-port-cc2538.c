/* Zolertia's Firefly and other zoul boards, on the CC2538's own radio. */
#include "tagloom-private.h"

#if CONTIKI_TARGET_ZOUL

#include "dev/cc2538-rf.h"
#include "dev/rfcore.h"
#include "dev/uart.h"
#include "lpm.h"
#include "reg.h"

#define ENDLESS_TRANSMISSION 0x42 /* FRMCTRL0 */
#define UNMODULATED 0x18          /* MDMTEST1 */

/*
 * Contiki-NG fixes the stack at 2 kB. On an emulated chip the processes took up to 1,150 bytes of it, and the
 * interrupts up to 880 on top. The linker sorts by alignment, so this lies right below the stack and extends it.
 */
#define MORE_STACK_BYTES 320
static uint8_t more_stack[MORE_STACK_BYTES] __attribute__((section(".stack"), aligned(16)));

static uint32_t frame_control, modem_test;

void
tagloom_port_init(void)
{
  __asm__ volatile("" : : "r"(more_stack)); /* or the linker would drop it */
  /* A carrier holds TSCH's interrupt for 8 ms, and the UART's FIFO fills in 1.4: let other interrupts in. */
  NVIC_SetPriority(SMT_IRQn, 1);
#if LPM_CONF_ENABLE
  lpm_register_peripheral(tagloom_may_sleep);
#endif
}

#if LPM_CONF_ENABLE
void __real_lpm_enter(void);

/* Deep sleep stops the tick that serves the processes' timers, and TSCH may sleep for 15 s. */
void
__wrap_lpm_enter(void)
{
  if(PORT_SLEEP_MODE > 0 && etimer_pending() && tagloom_may_sleep()) {
    int32_t left = etimer_next_expiration_time() - clock_time();
    int_master_status_t status = critical_enter();
    tagloom_slots_wake_by(RTIMER_NOW() + TL_MIN(TL_MAX(left, 1), 60 * CLOCK_SECOND) * (RTIMER_SECOND / CLOCK_SECOND));
    critical_exit(status);
  }
  __real_lpm_enter();
}
#endif

void
tagloom_port_serial_input(int (*handler)(unsigned char))
{
  uart_set_input(SERIAL_LINE_CONF_UART, handler);
}

/*
 * The driver has a carrier mode, but leaves it only if RXENABLE says that the radio is on, and its off() spins
 * for as long as the carrier is. Stopping must not depend on any state, so the registers are set here.
 */
void
tagloom_port_carrier_on(void)
{
  frame_control = REG(RFCORE_XREG_FRMCTRL0);
  modem_test = REG(RFCORE_XREG_MDMTEST1);
  REG(RFCORE_XREG_FRMCTRL0) = ENDLESS_TRANSMISSION;
  REG(RFCORE_XREG_MDMTEST1) = UNMODULATED;
  CC2538_RF_CSP_ISTXON();
}

void
tagloom_port_carrier_off(void)
{
  CC2538_RF_CSP_ISRFOFF();
  REG(RFCORE_XREG_FRMCTRL0) = frame_control;
  REG(RFCORE_XREG_MDMTEST1) = modem_test;
}

int
tagloom_port_energy_dbm(void)
{
  radio_value_t energy_dbm = INT8_MIN;

  PORT_DRIVER.get_value(RADIO_PARAM_RSSI, &energy_dbm); /* it turns the radio on and off by itself */
  return energy_dbm;
}

radio_result_t
tagloom_port_get_value(radio_param_t param, radio_value_t *value)
{
  return RADIO_RESULT_NOT_SUPPORTED;
}

radio_result_t
tagloom_port_set_value(radio_param_t param, radio_value_t value)
{
  return RADIO_RESULT_NOT_SUPPORTED;
}

#endif /* CONTIKI_TARGET_ZOUL */
