package relay

import "slices"

// turns lets the topics that have ready queues take turns at the workers, the healthy and the restricted ones apart.
// A topic is in one of the two lists while it has a ready queue.
type turns struct{ healthy, restricted []*topic }

func (ts *turns) listOf(t *topic) *[]*topic {
	if t.restricted() {
		return &ts.restricted
	}
	return &ts.healthy
}

func (ts *turns) add(q *keyQueue) {
	t := q.topic
	t.ready = append(t.ready, q)
	if len(t.ready) == 1 {
		list := ts.listOf(t)
		*list = append(*list, t)
	}
}

// take returns the oldest ready queue of a topic, which then goes to the back of its list.
func (ts *turns) take(t *topic) *keyQueue {
	q := t.ready[0]
	t.ready[0], t.ready = nil, t.ready[1:]
	list := ts.listOf(t)
	if len(*list) > 1 || len(t.ready) == 0 {
		*list = without(*list, t)
		if len(t.ready) > 0 {
			*list = append(*list, t)
		}
	}
	return q
}

// takeAll returns all ready queues of a topic, whichever list it is in.
func (ts *turns) takeAll(t *topic) []*keyQueue {
	ready := t.ready
	if len(ready) > 0 {
		t.ready, ts.healthy, ts.restricted = nil, without(ts.healthy, t), without(ts.restricted, t)
	}
	return ready
}

// takeEverything is takeAll for every topic.
func (ts *turns) takeEverything() (ready []*keyQueue) {
	for _, t := range slices.Concat(ts.healthy, ts.restricted) {
		ready, t.ready = append(ready, t.ready...), nil
	}
	*ts = turns{}
	return ready
}

func without(list []*topic, t *topic) []*topic {
	switch i := slices.Index(list, t); i {
	case -1:
		return list
	case 0:
		return list[1:]
	default:
		return slices.Delete(list, i, i+1)
	}
}
