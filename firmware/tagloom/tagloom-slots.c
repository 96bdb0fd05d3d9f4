/*
 * The way into TSCH's slots, with no link in its schedule and no change to its source.
 *
 * After each slot TSCH asks its schedule for the next, and sets its timer. The linker brings both calls here.
 * Where the module wants a slot sooner, the answer is `own_link`, still blank. When that slot comes, the timer
 * calls here first, and the link is filled in from what is known by then:
 *
 *   a read or a carrier            runs here and now, and TSCH finds nothing to do
 *   a window, a knock or a probe   becomes a link that sends one frame (tagloom-frames.c) or listens
 *   any other slot                 gets the planned schedule's shared or unicast cell (tagloom-schedule.c)
 *
 * So a period is not bound to a slotframe's 16 bits, cells cost no links and no lock, and acknowledgements,
 * security and time corrections stay TSCH's.
 *
 * The interrupt never touches the node. It takes cells from a short agenda and leaves results in a ring, so a
 * process that falls behind can miss cells, but cannot cause a wrong one. After a frame or a poll, which may
 * bring a cell forward, TSCH wakes for the very next slot, and only then goes to sleep for long. What comes
 * during that sleep, such as an application's packet, cuts it short.
 */
#include "tagloom-private.h"

#include "lib/ringbufindex.h"

#define AGENDA_CELLS 3
#define RESULTS 4
#define LATE_US 600 /* after this, a read's or a carrier's first step would no longer meet its partner's */
/* Differences of times are signed, and the m3's 16 bits wrap in 2 s. The knock cell comes every 1,397 slots. */
#define LONGEST_SLEEP_SLOTS (sizeof(rtimer_clock_t) > 2 ? 1500 : 900000 / TAGLOOM_SLOT_US)

struct tsch_link *__real_tsch_schedule_get_next_active_link(struct tsch_asn_t *, uint16_t *, struct tsch_link **);
void __real_tsch_slot_operation_sync(rtimer_clock_t, struct tsch_asn_t *);
int __real_rtimer_set(struct rtimer *, rtimer_clock_t, rtimer_clock_t, rtimer_callback_t, void *);

struct tl_action tagloom_cell;

static struct tsch_link own_link;
static struct tl_action agenda[AGENDA_CELLS];
static uint32_t poll_asn = TL_NEVER;
static struct tagloom_result results[RESULTS];
static struct ringbufindex ring = { .mask = RESULTS - 1 };

/* The slot for which TSCH's timer is set. */
static struct {
  struct rtimer *timer;
  rtimer_callback_t run; /* TSCH's own callback */
  rtimer_clock_t start, due;
  struct tsch_link *scheduled; /* what the application's schedule has in it, or NULL */
  bool deferred;
} slot;

static volatile uint32_t ended_asn; /* the last slot that has ended */
static volatile bool busy, associated;
static bool choosing;  /* TSCH has asked for its next slot, so the timer that it sets next is that slot's start */
static bool in_cell;
static bool goes_on;   /* tagloom_cell wants its second slot */
static int put_before; /* the state of TSCH's ring of received frames as the slot began */

/*--- The process's side ----------------------------------------------------*/

uint32_t
tagloom_asn(void)
{
  int_master_status_t status = critical_enter();
  uint32_t asn = tsch_current_asn.ls4b;
  int32_t ahead = RTIMER_CLOCK_DIFF(slot.start, RTIMER_NOW());

  if(tsch_is_associated && !busy && ahead > 0) {
    asn -= TL_MIN(ahead / (int32_t)tsch_timing[tsch_ts_timeslot_length], (int32_t)(asn - ended_asn - 1));
  }
  critical_exit(status);
  return asn;
}

static const struct tl_action *
first_from(uint32_t asn)
{
  for(const struct tl_action *cell = agenda; cell < agenda + AGENDA_CELLS; cell++) {
    if(cell->role != TL_ROLE_NONE && cell->asn >= asn) {
      return cell;
    }
  }
  return NULL;
}

static const struct tl_action *
cell_in(uint32_t asn)
{
  const struct tl_action *cell = first_from(asn);

  return cell != NULL && cell->asn == asn ? cell : NULL;
}

static bool
is_for_tags(const struct tl_action *cell)
{
  return cell != NULL && (cell->role == TL_ROLE_READ || cell->role == TL_ROLE_CARRIER);
}

/* The first slot, at or after `asn`, for which the module needs TSCH awake. */
static uint32_t
first_wanted(uint32_t asn)
{
  const struct tl_action *cell = first_from(asn);
  uint32_t scheduled = tagloom_schedule_next(asn);
  /* The process polls the node between two slots, so that the second can be a new table's first. */
  uint32_t polled = poll_asn > asn ? poll_asn - 1 : asn;

  return TL_MIN(TL_MIN(scheduled, polled), cell != NULL ? cell->asn : TL_NEVER);
}

/* When to wake for TSCH's next slot. A read or a carrier needs the processor only for its first step. */
static rtimer_clock_t
due_time(void)
{
  const struct tl_action *cell = goes_on ? &tagloom_cell : cell_in(tsch_current_asn.ls4b);
  int32_t offset_us = is_for_tags(cell) ? tagloom_mac_lead_us(cell, goes_on) - PORT_WAKE_US : 0;

  /* Right after another slot there may be no time to wake early, and then there is no deep sleep either. */
  if(RTIMER_CLOCK_DIFF(slot.start, RTIMER_NOW()) < US_TO_RTIMERTICKS(2 * PORT_WAKE_US)) {
    offset_us = TL_MAX(offset_us, 0);
  }
  return slot.start + US_TO_RTIMERTICKS(offset_us);
}

/* With interrupts off: have TSCH take the slot `asn` for its next, if that is sooner. */
static void
wake_sooner(uint32_t asn)
{
  struct tsch_asn_t sooner = tsch_current_asn;

  if(!tsch_is_associated || tagloom_slots_busy() || asn >= sooner.ls4b) {
    return;
  }
  rtimer_clock_t start = slot.start - tagloom_time_ticks(sooner.ls4b - asn);
  if(RTIMER_CLOCK_DIFF(start, RTIMER_NOW()) > US_TO_RTIMERTICKS(2 * LATE_US)) {
    sooner.ls4b = asn;
    __real_tsch_slot_operation_sync(start, &sooner);
    current_link = &own_link;
    slot.start = start;
    slot.due = due_time();
    rtimer_arch_schedule(slot.due);
  }
}

void
tagloom_slots_plan(uint32_t poll_at)
{
  struct tl_action next[AGENDA_CELLS];
  uint32_t now = tagloom_asn(), from = now;

  for(int i = 0; i < AGENDA_CELLS; i++) {
    next[i] = from != TL_NEVER ? tl_node_next(&tagloom_node, from) : TL_NO_ACTION;
    from = next[i].asn + (next[i].asn != TL_NEVER);
  }
  int_master_status_t status = critical_enter();
  memcpy(agenda, next, sizeof(agenda));
  poll_asn = poll_at;
  if(TAGLOOM_CONF_PLANNED && tsch_current_asn.ls4b > now + 1) {
    wake_sooner(first_wanted(now + 1));
  }
  critical_exit(status);
}

static bool
sends(const struct tl_action *cell)
{
  return cell->role == TL_ROLE_SEND || cell->role == TL_ROLE_BROADCAST || cell->role == TL_ROLE_PROBE;
}

const struct tl_action *
tagloom_slots_next_sending(void)
{
  for(const struct tl_action *cell = agenda; cell < agenda + AGENDA_CELLS; cell++) {
    if(sends(cell)) {
      return cell;
    }
  }
  return NULL;
}

bool
tagloom_slots_result(struct tagloom_result *result)
{
  int index = ringbufindex_peek_get(&ring);

  if(index >= 0) {
    *result = results[index];
    ringbufindex_get(&ring);
  }
  return index >= 0;
}

bool
tagloom_slots_associated(void)
{
  bool was = associated;

  associated = false; /* TSCH associates in a process, so this is no race */
  return was;
}

bool
tagloom_slots_busy(void)
{
  return busy || slot.deferred;
}

bool
tagloom_slots_in_cell(void)
{
  return in_cell;
}

rtimer_clock_t
tagloom_slots_wake_time(void)
{
  return slot.start;
}

void
tagloom_slots_wake_by(rtimer_clock_t time)
{
  if(tsch_is_associated && !busy && RTIMER_CLOCK_LT(time, slot.due - US_TO_RTIMERTICKS(TAGLOOM_SLOT_US))) {
    rtimer_arch_schedule(time);
  }
}

/*--- A slot begins ---------------------------------------------------------*/

bool
tagloom_slots_report(const struct tagloom_result *result)
{
  int index = ringbufindex_peek_put(&ring);

  if(index >= 0) {
    results[index] = *result;
    ringbufindex_put(&ring);
  }
  return index >= 0;
}

static void
run_tag_slot(bool second)
{
  struct tagloom_result result = { tagloom_cell, TL_FAILED };

  if(RTIMER_CLOCK_DIFF(RTIMER_NOW(), slot.start) <= US_TO_RTIMERTICKS(tagloom_mac_lead_us(&tagloom_cell, second) + LATE_US)) {
    enum tagloom_outcome outcome = tagloom_mac_run(&result, second, slot.start);
    goes_on = outcome == TAGLOOM_GOES_ON;
    if(outcome == TAGLOOM_FOUND) {
      tagloom_slots_report(&result);
    }
  }
}

/* A blank link for a blank slot, or the one that the application's schedule has. */
static struct tsch_link *
link_for(uint32_t asn)
{
  const struct tl_action *cell = cell_in(asn);
  bool second = goes_on && tagloom_cell.asn + 1 == asn;

  own_link = (struct tsch_link){ .link_type = LINK_TYPE_NORMAL };
  goes_on = false;
  in_cell = second || cell != NULL;
  if(!in_cell) {
    tagloom_schedule_fill(asn, &own_link);
    return slot.scheduled != NULL ? slot.scheduled : &own_link;
  }
  if(!second) {
    tagloom_cell = *cell;
  }
  if(is_for_tags(&tagloom_cell)) {
    run_tag_slot(second);
  } else if(!sends(cell) || tagloom_frames_take(cell, &own_link)) {
    own_link.link_options = sends(cell) ? LINK_OPTION_TX : LINK_OPTION_RX;
    own_link.channel_offset = cell->channel;
  }
  return &own_link;
}

static void on_timer(struct rtimer *timer, void *argument);

static void
set_timer(rtimer_clock_t due)
{
  slot.due = due;
  if(__real_rtimer_set(slot.timer, due, 1, on_timer, NULL) != RTIMER_OK) {
    rtimer_arch_schedule(due); /* TSCH has left and joined again before its last timer fired, so that one moves */
  }
}

static void
on_timer(struct rtimer *timer, void *argument)
{
  uint32_t asn = tsch_current_asn.ls4b;
  const struct tl_action *cell = cell_in(asn);

  if(RTIMER_CLOCK_LT(RTIMER_NOW(), slot.due - US_TO_RTIMERTICKS(LATE_US))) {
    set_timer(slot.due); /* woken by tagloom_slots_wake_by() */
    return;
  }
  /*
   * The read for which the timer fired early may have been withdrawn. TSCH would take a time before its slot for
   * a clock that has wrapped, and spin until the next slot, however far off that is.
   */
  while(!goes_on && !is_for_tags(cell) && RTIMER_CLOCK_LT(RTIMER_NOW(), slot.start)) {
  }
  /* A cell's frame is taken only after the wait, in which the process may finish it. */
  bool waits_for_frame = PORT_SEND_DEFER_US > 0 && !slot.deferred && !goes_on && cell != NULL && sends(cell);
  if(tsch_is_associated && !busy && !waits_for_frame) {
    busy = true;
    put_before = input_ringbuf.put_ptr;
    current_link = current_link == &own_link ? link_for(asn) : current_link;
  }
  bool sending = waits_for_frame || (current_link == &own_link && own_link.link_options == LINK_OPTION_TX);
  slot.deferred = PORT_SEND_DEFER_US > 0 && !slot.deferred && sending;
  if(slot.deferred) {
    set_timer(slot.start + US_TO_RTIMERTICKS(PORT_SEND_DEFER_US));
    return;
  }
  slot.run(timer, argument);
}

/*--- A slot ends -----------------------------------------------------------*/

/* Says whether the process has news that may bring a cell forward. */
static bool
close_slot(uint32_t asn)
{
  bool news = input_ringbuf.put_ptr != put_before || poll_asn <= asn + 1;

  tagloom_radio_close_slot();
  tagloom_frames_close_slot();
  if((in_cell && !goes_on) || news || (agenda[0].role != TL_ROLE_NONE && agenda[0].asn <= asn && !goes_on)) {
    process_poll(&tagloom_process);
  }
  /* The agenda has run out, though the node may have more cells. */
  news |= agenda[AGENDA_CELLS - 1].role != TL_ROLE_NONE && agenda[AGENDA_CELLS - 1].asn <= asn;
  ended_asn = asn;
  busy = in_cell = false;
  return news;
}

struct tsch_link *
__wrap_tsch_schedule_get_next_active_link(struct tsch_asn_t *now, uint16_t *slots, struct tsch_link **backup)
{
  uint32_t asn = now->ls4b, wanted = close_slot(asn) || goes_on ? asn + 1 : first_wanted(asn + 1);

  wanted = TL_MIN(wanted, asn + LONGEST_SLEEP_SLOTS);
  choosing = true;
  *backup = slot.scheduled = NULL;
  if(!TAGLOOM_CONF_PLANNED) {
    struct tsch_link *link = __real_tsch_schedule_get_next_active_link(now, slots, backup);
    if(link == NULL) {
      wanted = asn + 1; /* the schedule is locked, or still empty */
    } else if(asn + *slots < wanted) {
      return link;
    } else if(asn + *slots == wanted && !goes_on && cell_in(wanted) == NULL) {
      slot.scheduled = link;
      return &own_link;
    }
  }
  *backup = NULL;
  *slots = wanted - asn;
  return &own_link;
}

/* TSCH keeps the start of a slot to itself, but for the time to which it sets its timer. */
int
__wrap_rtimer_set(struct rtimer *timer, rtimer_clock_t time, rtimer_clock_t duration, rtimer_callback_t call,
                  void *argument)
{
  if(!choosing) {
    return __real_rtimer_set(timer, time, duration, call, argument);
  }
  choosing = false;
  slot.timer = timer;
  slot.run = call;
  slot.start = time;
  set_timer(due_time());
  return RTIMER_OK;
}

/* TSCH has associated, perhaps with another network: the agenda's slot numbers may mean nothing there. */
void
__wrap_tsch_slot_operation_sync(rtimer_clock_t start, struct tsch_asn_t *asn)
{
  memset(agenda, 0, sizeof(agenda));
  goes_on = busy = false;
  associated = true;
  /* TSCH wakes for every slot until the process has planned. */
  poll_asn = process_is_running(&tagloom_process) ? 0 : TL_NEVER;
  __real_tsch_slot_operation_sync(start, asn);
}
