/* The few lines on the whole job that rank 0 prints at finalize, if the parameter `summary` asks
 * for them. */
#ifndef RDMUD_SUMMARY_H
#define RDMUD_SUMMARY_H

/* Call this during init, even in a process that has no port: the summary names such ranks. */
void rdmud_summary_arrange(void);

#endif
