/* The few lines on the whole job that rank 0 prints at finalize, if the parameter `summary` asks
 * for them. */
#ifndef RDMUD_SUMMARY_H
#define RDMUD_SUMMARY_H

/* Call this during init in every process, even one that has no port or wants no summary. */
void rdmud_summary_arrange(void);

#endif
