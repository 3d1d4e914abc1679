/* What the model holds its user to. Hardware answers most of these with an error or with silent
 * damage; the model ends the test. tests/strict/test_rules.c breaks each. */
#ifndef RDMUD_TESTS_LINK_MODEL_RULES_H
#define RDMUD_TESTS_LINK_MODEL_RULES_H

#define MODEL_RULES(X)                                                                           \
    X(dead_object, "an object is not used after it is destroyed")                                \
    X(object_in_use, "an object outlives those that were made from it")                          \
    X(leak, "every object is destroyed in the end")                                              \
    X(unacknowledged_event, "an event is acknowledged before what it names is destroyed")        \
    X(blocking_read, "the descriptor of asynchronous events is made non-blocking")               \
    X(transition, "a change of state has exactly the attributes that it needs")                  \
    X(attribute_range, "attributes are within the limits of the device and the port")            \
    X(privileged_qkey, "bit 31 of a Q_Key is clear")                                             \
    X(missing_grh, "a path has a GRH wherever the port needs one")                               \
    X(handle_in_use, "an address handle outlives the completion of every send that names it")    \
    X(unequal_ends, "both ends have one path MTU, and a responder serves the requester's reads") \
    X(wrong_state, "sends are posted from RTS on, and receives from INIT on")                    \
    X(opcode, "a queue pair is asked only for operations and flags that it has")                 \
    X(segments, "a request has no more segments than were granted, and no empty one")            \
    X(too_long, "a datagram fits the MTU, and any other request max_msg_sz")                     \
    X(inline_data, "only sends and writes are inline, up to the size that was granted")          \
    X(send_queue_full, "a send slot is free only once its completion or a later one is polled")  \
    X(never_signalled, "a full send queue holds a signalled request")                            \
    X(receive_queue_full, "no more receives are posted than the queue holds")                    \
    X(buffer_reused, "what is sent or written stays as it is until its slot is free")            \
    X(local_key, "a local buffer is registered, with the rights needed, while it is in use")     \
    X(unmapped, "memory stays mapped while the device uses it")                                  \
    X(rights, "remote write access comes with local write access")                               \
    X(relaxed_ordering, "memory that peers write keeps the order of their writes")               \
    X(on_demand, "on-demand paging is used only for what the device offers")                     \
    X(thread_domain, "the CQ and SRQ of connections, which other threads destroy, have locks")   \
    X(cq_size, "a CQ has an entry for every slot of the queues that complete into it")           \
    X(cq_overrun, "a CQ never overflows")                                                        \
    X(srq_receive_lost, "a queue pair on an SRQ is failed and drained before it is destroyed")

typedef enum model_rule {
#define MODEL_RULE_CONSTANT(name, text) RULE_##name,
    MODEL_RULES(MODEL_RULE_CONSTANT) MODEL_RULE_COUNT
} model_rule_t;

/* Its name, a colon and what it says. */
const char *model_rule_text(model_rule_t rule);

#endif
