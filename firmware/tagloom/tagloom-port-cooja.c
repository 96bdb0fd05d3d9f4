/* The cooja target, as a mote of tagloom's simulator. The carrier and its strength exist only in the medium. */
#include "tagloom-private.h"

#if CONTIKI_TARGET_COOJA

#include "tagloom-mote.h"

#include "dev/rs232.h"
#include "dev/serial-line.h"

#define LONGEST_TICK_US 30000000
#define BILLION 1000000000
#define SENSE_US 128
#define BUSY_TICK_US 200  /* for a mote with work in hand, since its code takes no simulated time */
#define LONGEST_FRAME_US 4256
#define SILENCE_DBM -110
#define MIN_POWER_DBM -24
#define MAX_POWER_DBM 7
#define SERIAL_IN_BYTES 2048
#define FRAME_BYTES 125

/* The target's interface to Cooja, most of which no header declares. */
int cooja_init(void);
extern int simMoteID, simRandomSeed, simRtimerPending, simProcessRunValue, simEtimerPending;
extern int simRadioChannel, simOutSize, simInSize, simSignalStrength, simLoggedLength, simSerialReceivingLength;
extern char simMoteIDChanged, simRadioHWOn, simReceiving, simLoggedFlag, simSerialReceivingFlag;
extern char simOutDataBuffer[], simInDataBuffer[], simLoggedData[], simSerialReceivingData[];
extern clock_time_t simCurrentTime, simEtimerNextExpirationTime;
extern rtimer_clock_t simRtimerCurrentTicks, simRtimerNextExpirationTime, simLastPacketTimestamp;

struct tagloom_mote tagloom_mote = { .version = TAGLOOM_MOTE_VERSION };

static uint64_t boot_us, wake_us;
static int64_t fast_ppb;
static double gained_share; /* of its own time, what the mote's clock has gained */
static uint32_t random_state;
static unsigned flags;
static int receiving_on;
static bool sending;

/* Contiki-NG's random_rand() is libc's, which all motes and the simulator would share. */
int
__wrap_rand(void)
{
  return tl_mix(random_state += 0x9e3779b9u) >> 1;
}

void
__wrap_srand(unsigned seed)
{
  random_state = simRandomSeed; /* in full: the seed that comes here has been cut to 16 bits */
}

/*--- The port --------------------------------------------------------------*/

void
tagloom_port_init(void)
{
  /* Left to itself the target ends every delivery with a newline, even half a line. */
  tagloom_port_serial_input(serial_line_input_byte);
}

void
tagloom_port_serial_input(int (*handler)(unsigned char))
{
  rs232_set_input(handler);
}

void
tagloom_port_wake_at(rtimer_clock_t time)
{
  wake_us = time;
}

void
tagloom_port_carrier_on(void)
{
  tagloom_mote.carrier = true;
  flags |= TAGLOOM_MOTE_CARRIER;
}

void
tagloom_port_carrier_off(void)
{
  tagloom_mote.carrier = false;
  flags |= TAGLOOM_MOTE_CARRIER;
}

int
tagloom_port_energy_dbm(void)
{
  tagloom_mote.energy_dbm = SILENCE_DBM;
  flags |= TAGLOOM_MOTE_SENSING;
  tagloom_port_wake_at(RTIMER_NOW() + SENSE_US);
  RTIMER_BUSYWAIT(SENSE_US);
  return tagloom_mote.energy_dbm;
}

radio_result_t
tagloom_port_get_value(radio_param_t param, radio_value_t *value)
{
  if(param != RADIO_PARAM_TXPOWER && param != RADIO_CONST_TXPOWER_MIN && param != RADIO_CONST_TXPOWER_MAX) {
    return RADIO_RESULT_NOT_SUPPORTED;
  }
  *value = param == RADIO_PARAM_TXPOWER ? tagloom_mote.power_dbm
           : param == RADIO_CONST_TXPOWER_MIN ? MIN_POWER_DBM : MAX_POWER_DBM;
  return RADIO_RESULT_OK;
}

radio_result_t
tagloom_port_set_value(radio_param_t param, radio_value_t value)
{
  if(param != RADIO_PARAM_TXPOWER) {
    return RADIO_RESULT_NOT_SUPPORTED;
  }
  tagloom_mote.power_dbm = TL_MIN(TL_MAX(value, MIN_POWER_DBM), MAX_POWER_DBM);
  return RADIO_RESULT_OK;
}

/*--- The simulator's side --------------------------------------------------*/

/* The mote's own clock, in which all its times are, at a time of the simulator's. */
static uint64_t
own_us(uint64_t true_us)
{
  return true_us + (int64_t)(true_us - boot_us) / 1000 * fast_ppb / (BILLION / 1000);
}

/* The first of the simulator's times at which the mote's clock has reached `time`. */
static uint64_t
true_us(uint64_t time)
{
  int64_t since_us = time - boot_us;
  uint64_t at = time - (int64_t)(since_us * gained_share);

  for(at = TL_MAX(at, boot_us + 1); own_us(at) < time; at++) {
  }
  for(; at > boot_us && own_us(at - 1) >= time; at--) {
  }
  return at;
}

int
tagloom_mote_boot(int address, uint32_t seed, int power_dbm, int drift_ppb, uint64_t now_us)
{
  fast_ppb = drift_ppb;
  gained_share = drift_ppb / ((double)BILLION + drift_ppb);
  simMoteID = address;
  simRandomSeed = seed;
  simMoteIDChanged = true;
  tagloom_mote.power_dbm = power_dbm;
  boot_us = now_us;
  return cooja_init();
}

static void
stop_receiving(void)
{
  simReceiving = false;
  simSignalStrength = SILENCE_DBM;
}

static void
publish_radio(void)
{
  struct tagloom_mote *mote = &tagloom_mote;

  if(simReceiving && (!simRadioHWOn || simRadioChannel != receiving_on || simOutSize > 0)) {
    stop_receiving();
  }
  if(simOutSize > 0 && !sending) {
    sending = true;
    flags |= TAGLOOM_MOTE_FRAME;
    mote->frame_length = TL_MIN(simOutSize, (int)sizeof(mote->frame));
    memcpy(mote->frame, simOutDataBuffer, mote->frame_length);
  }
  mote->channel = simRadioChannel;
  mote->listening = simRadioHWOn && !sending && !simReceiving && simInSize == 0 ? simRadioChannel : 0;
}

static void
publish_stack(void)
{
  struct tagloom_mote *mote = &tagloom_mote;

  if(mote->synced != tsch_is_associated || mote->parent != tagloom_parent()) {
    flags |= TAGLOOM_MOTE_NETWORK;
    mote->synced = tsch_is_associated;
    mote->parent = tagloom_parent();
    mote->coordinator = tsch_is_coordinator;
    mote->schedule = TAGLOOM_SCHEDULE;
    mote->slot_us = TAGLOOM_SLOT_US;
    mote->frame_slots = TAGLOOM_FRAME_SLOTS;
    mote->first_clear = TAGLOOM_FIRST_CLEAR;
    mote->guard_us = tsch_timing_us[tsch_ts_rx_wait];
    mote->channels = tsch_hopping_sequence_length.val;
    mote->gateway = process_is_running(&tagloom_gateway_process);
    mote->routes = NETSTACK_MAX_ROUTE_ENTRIES;
    if(tsch_is_coordinator) {
      mote->origin_us = tagloom_slots_wake_time() - (uint64_t)tsch_current_asn.ls4b * TAGLOOM_SLOT_US - boot_us;
    }
  }
  if(tagloom_routing_rests()) { /* until its first timetable, a Firefly stays in mode 0 */
    mote->sleep_mode = tagloom_node.sleep_mode;
  }
  mote->role = tagloom_cell.role;
  mote->tag = tagloom_cell.tag;
  mote->period = tagloom_cell.period;
  mote->table_epoch = tagloom_node.table.epoch;
  mote->table_version = tagloom_node.table.version;
}

static uint64_t
next_tick_us(uint64_t now_us)
{
  uint64_t next_us = now_us + LONGEST_TICK_US;

  if(simProcessRunValue) {
    /* While a frame arrives the mote waits for its end, which brings a tick of its own. */
    next_us = simReceiving ? now_us + LONGEST_FRAME_US : wake_us > now_us ? wake_us : now_us + BUSY_TICK_US;
  } else if(simEtimerPending) {
    next_us = TL_MAX(boot_us + simEtimerNextExpirationTime * 1000, now_us + BUSY_TICK_US);
  }
  if(simRtimerPending && simRtimerNextExpirationTime > now_us) {
    next_us = TL_MIN(next_us, simRtimerNextExpirationTime);
  }
  return next_us;
}

uint64_t
tagloom_mote_tick(uint64_t now_us)
{
  uint64_t own_now_us = TL_MAX(own_us(now_us), simRtimerCurrentTicks);

  /* The target's rtimer fires only on the very microsecond, which a fast clock may skip. */
  if(simRtimerPending && simRtimerNextExpirationTime > simRtimerCurrentTicks) {
    own_now_us = TL_MIN(own_now_us, simRtimerNextExpirationTime);
  }
  simRtimerCurrentTicks = own_now_us;
  simCurrentTime = (own_now_us - boot_us) / 1000;
  flags = 0;
  bool timer_due = simEtimerPending && simEtimerNextExpirationTime <= simCurrentTime;
  tagloom_port_tick(timer_due || simReceiving || simInSize > 0 || simSerialReceivingFlag);
  publish_radio();
  publish_stack();
  uint64_t next_us = true_us(next_tick_us(own_now_us));
  return TL_MAX(next_us, now_us + 1) << 8 | flags | (simLoggedLength > 0 ? TAGLOOM_MOTE_SERIAL : 0);
}

void
tagloom_mote_sent(void)
{
  simOutSize = 0;
  sending = false;
}

void
tagloom_mote_frame_begins(int rssi_dbm, uint64_t now_us)
{
  simReceiving = true;
  simSignalStrength = rssi_dbm;
  simLastPacketTimestamp = own_us(now_us);
  receiving_on = simRadioChannel;
}

void
tagloom_mote_frame_ends(const uint8_t *frame, int length)
{
  if(simReceiving) {
    stop_receiving();
    simInSize = TL_MIN(length, FRAME_BYTES);
    memcpy(simInDataBuffer, frame, simInSize);
  }
}

void
tagloom_mote_serial_in(const uint8_t *bytes, int length)
{
  length = TL_MIN(length, SERIAL_IN_BYTES - simSerialReceivingLength);
  memcpy(simSerialReceivingData + simSerialReceivingLength, bytes, length);
  simSerialReceivingLength += length;
  simSerialReceivingFlag = true;
}

int
tagloom_mote_serial_out(uint8_t bytes[TAGLOOM_MOTE_SERIAL_BYTES])
{
  int length = TL_MIN(simLoggedLength, TAGLOOM_MOTE_SERIAL_BYTES);

  memcpy(bytes, simLoggedData, length);
  simLoggedLength = simLoggedFlag = 0;
  return length;
}

uint64_t
tagloom_mote_radio_us(int direction, int cause)
{
  return tl_platform_radio_us(direction, cause);
}

#endif /* CONTIKI_TARGET_COOJA */
