/* When and where the kernel runs the helper thread. */
#ifndef RDMUD_SCHEDULING_H
#define RDMUD_SCHEDULING_H

/* Asks that the calling thread may interrupt a computation as soon as it wakes. It gets no higher
 * priority and no larger share of its core. A kernel that refuses only makes it wait longer. */
void rdmud_schedule_promptly(void);

#endif
