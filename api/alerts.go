package api

import (
	"cmp"
	"net/url"
	"slices"

	"caravan/alert"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// alertHandlers manage the receivers of alerts. No answer holds more of a URL than its host.
type alertHandlers struct{ *backend }

func describeReceiver(v *store.View, r *model.Receiver) wire.Receiver {
	described := wire.Receiver{Name: r.Name, Format: r.Format}
	if address, err := url.Parse(r.URL); err == nil {
		described.Host = address.Host
	}
	if failure := v.DeliveryFailure(r.ID); failure != nil {
		described.Failure = failure.Reason
	}
	return described
}

func (h alertHandlers) listReceivers(c *call.Call) error {
	receivers, err := call.Query(c, h.store, topicsOf(store.KindReceiver, store.KindDeliveryFailure), func(v *store.View) []wire.Receiver {
		return render.Each(v.Receivers(), func(r *model.Receiver) wire.Receiver { return describeReceiver(v, r) })
	})
	if err != nil {
		return err
	}
	slices.SortFunc(receivers, func(a, b wire.Receiver) int { return cmp.Compare(a.Name, b.Name) })
	return c.Reply(receivers)
}

func (h alertHandlers) addReceiver(c *call.Call) error {
	request, err := call.Decode[wire.ReceiverRequest](c)
	if err != nil {
		return err
	}
	receiver, err := alert.NewReceiver(c.ID, request.URL, request.Format)
	if err != nil {
		return err
	}
	if err := h.agent.Write(c.Context(), func(tx *store.Tx) error { return alert.Add(tx, receiver) }); err != nil {
		return err
	}
	return h.written(c, store.Get(h.store, func(v *store.View) wire.Receiver { return describeReceiver(v, receiver) }))
}

func (h alertHandlers) findReceiver(c *call.Call) (*model.Receiver, error) {
	return lookUp(h.backend, c, "receiver "+c.ID, topicsOf(store.KindReceiver), func(v *store.View) *model.Receiver { return v.Receiver(c.ID) })
}

func (h alertHandlers) removeReceiver(c *call.Call) error {
	receiver, err := h.findReceiver(c)
	if err != nil {
		return err
	}
	return h.write(c, func(tx *store.Tx) error {
		alert.Remove(tx, receiver)
		return nil
	})
}

// testReceiver posts from this node. A success clears an earlier failure, which the next alert would otherwise have to.
func (h alertHandlers) testReceiver(c *call.Call) error {
	receiver, err := h.findReceiver(c)
	if err != nil {
		return err
	}
	now := h.agent.Now()
	if err := alert.Post(c.Context(), receiver, alert.TestNews(now), now); err != nil {
		return model.Unavailable.Errorf("node %s cannot deliver to receiver %s: %v", h.self().Name, receiver.Name, err)
	}
	return h.write(c, func(tx *store.Tx) error {
		alert.NoteDelivery(tx, receiver, nil, now)
		return nil
	})
}
