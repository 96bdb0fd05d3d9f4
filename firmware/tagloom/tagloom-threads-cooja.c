/*
 * The cooja target's two threads, one for the timer's interrupt and one for the processes.
 *
 * The target changes between them with swapcontext(), whose system call for the signal mask takes longer than a
 * tick's own work. Here only a thread's first run goes that way. After that it is left and entered by a long jump.
 *
 * Most ticks are a slot's steps, and concern the interrupt alone. They skip the target's devices and the processes.
 */
#undef _FORTIFY_SOURCE /* which refuses a jump to another stack */

#include "tagloom-private.h"

#if CONTIKI_TARGET_COOJA

#include "sys/cooja_mt.h"

#include <setjmp.h>

void cooja_tick(void);
extern int simProcessRunValue;

static struct thread {
  const struct cooja_mt_thread *target; /* NULL until its first run */
  jmp_buf paused;
  bool has_work; /* it paused in the middle of something */
} interrupt, processes, *running;
static jmp_buf simulator;

static void
run(struct thread *thread, struct cooja_mt_thread *target)
{
  running = thread;
  if(_setjmp(simulator) != 0) {
    running->has_work = simProcessRunValue != 0;
  } else if(running->target != NULL) {
    _longjmp(running->paused, 1);
  } else {
    running->target = target;
    setcontext(&target->ctxt);
  }
}

void
tagloom_port_tick(bool devices_have_news)
{
  if(!devices_have_news && processes.target != NULL && !processes.has_work) {
    simProcessRunValue = 0;
    run(&interrupt, NULL);
    if(interrupt.has_work || process_nevents() == 0) {
      return;
    }
  }
  cooja_tick();
}

/* The target's tick runs the interrupt's thread first. */
void
__wrap_cooja_mt_exec(struct cooja_mt_thread *caller, struct cooja_mt_thread *target)
{
  run(interrupt.target == NULL || interrupt.target == target ? &interrupt : &processes, target);
}

void
__wrap_cooja_mt_yield(void)
{
  if(_setjmp(running->paused) == 0) {
    _longjmp(simulator, 1);
  }
}

#endif /* CONTIKI_TARGET_COOJA */
