#include "probe/flow.h"

// An interpreter has hundreds of edges back to its dispatch, each with a body of its own.
#define MAX_BODY_NODES (32 * MIB)

enum visit {
    UNSEEN,
    ON_PATH,
    DONE
};

struct step {
    uint32_t node, next_successor;
};

// The nodes that a depth-first walk reaches through a node get the numbers from first to last.
struct span {
    uint32_t first, last;
};

struct walk {
    uint8_t *visits;
    struct span *spans;
    uint32_t count;
};

static void walk_from(struct flow *flow, struct walk *walk, uint32_t root)
{
    AUTO_VEC(struct step) path = {0};
    vec_push(&path, (struct step){root, 0});
    walk->visits[root] = ON_PATH;
    walk->spans[root].first = ++walk->count;
    while (path.count) {
        struct step *step = &path.items[path.count - 1];
        struct flow_node *node = &flow->nodes.items[step->node];
        if (step->next_successor == node->successors.count) {
            node->is_reachable = root == flow->entry;
            walk->visits[step->node] = DONE;
            walk->spans[step->node].last = walk->count;
            path.count--;
            continue;
        }
        uint32_t next = node->successors.items[step->next_successor++];
        if (walk->visits[next] == ON_PATH) {
            vec_push(&flow->loops, (struct flow_loop){.head = next, .latch = step->node});
        } else if (walk->visits[next] == UNSEEN) {
            walk->visits[next] = ON_PATH;
            walk->spans[next].first = ++walk->count;
            vec_push(&path, (struct step){next, 0});
        }
    }
}

// Keeping to what the walk reached through the head bounds a loop that has a side entrance too.
static void fill_body(const struct flow *flow, const struct walk *walk, struct flow_loop *loop,
                      bool *taken)
{
    struct span within = walk->spans[loop->head];
    vec_push(&loop->body, loop->head);
    if (loop->latch != loop->head)
        vec_push(&loop->body, loop->latch);
    taken[loop->head] = taken[loop->latch] = true;
    for (size_t i = 1; i < loop->body.count; i++) {
        VEC_FOREACH (from, &flow->nodes.items[loop->body.items[i]].predecessors) {
            uint32_t number = walk->spans[*from].first;
            if (!taken[*from] && number >= within.first && number <= within.last) {
                taken[*from] = true;
                vec_push(&loop->body, *from);
            }
        }
    }
    VEC_FOREACH (node, &loop->body)
        taken[*node] = false;
    vec_sort(&loop->body, compare_nodes);
}

void flow_find_loops(struct flow *flow)
{
    AUTO_FREE uint8_t *visits = xcalloc(flow->nodes.count, sizeof(*visits));
    AUTO_FREE struct span *spans = xcalloc(flow->nodes.count, sizeof(*spans));
    AUTO_FREE bool *taken = xcalloc(flow->nodes.count, sizeof(*taken));
    struct walk walk = {visits, spans, 0};
    walk_from(flow, &walk, flow->entry);
    for (uint32_t i = 0; i < flow->nodes.count; i++) {
        if (visits[i] == UNSEEN)
            walk_from(flow, &walk, i);
    }
    size_t total = 0;
    VEC_FOREACH (loop, &flow->loops) {
        if (total > MAX_BODY_NODES) {
            flow->is_incomplete = true;
            break;
        }
        fill_body(flow, &walk, loop, taken);
        total += loop->body.count;
    }
}

bool flow_loop_contains(const struct flow_loop *loop, uint32_t node)
{
    return loop->body.count &&
           bsearch(&node, loop->body.items, loop->body.count, sizeof(node), compare_nodes);
}
