package queue

import (
	"context"
	"encoding/json"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
)

// This file holds what is kept beside the events: triggers' notes, dedup keys and topics' tails.

// Note returns what a trigger last saved, or nil.
func (q *Queue) Note(ctx context.Context, owner event.Owner) (note []byte, err error) {
	s, err := q.open(ctx)
	if err != nil {
		return nil, err
	}
	for r, err := range s.notes.all(ctx, subjectOf(owner)) {
		if err != nil {
			return nil, err
		}
		note = r.data
	}
	return note, nil
}

// SaveNote replaces a trigger's note, or with nil deletes it.
func (q *Queue) SaveNote(ctx context.Context, owner event.Owner, note []byte) error {
	s, err := q.open(ctx)
	var saved Place
	if err == nil && note != nil {
		saved, err = s.notes.put(ctx, subjectOf(owner), note)
	}
	if err != nil {
		return err
	}
	for r, err := range s.notes.all(ctx, subjectOf(owner)) {
		if err == nil && r.Sequence != saved.Sequence {
			err = s.notes.remove(ctx, r.Place)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Noted lists the triggers that have notes.
func (q *Queue) Noted(ctx context.Context) (owners []event.Owner, err error) {
	if q.Unused() {
		return nil, nil
	}
	s, err := q.open(ctx)
	if err != nil {
		return nil, err
	}
	state, err := s.notes.state(ctx, "at.>")
	for subject := range state.Subjects {
		owners = append(owners, ownerOf(strings.TrimPrefix(subject, s.notes.prefix+"at.")))
	}
	return owners, err
}

// Recall returns the id that a dedup key was given within [DedupWindow], or "".
func (q *Queue) Recall(ctx context.Context, key string) (id string, err error) {
	s, err := q.open(ctx)
	if err != nil {
		return "", err
	}
	r, err := s.keys.next(ctx, token(key), 0)
	if r == nil {
		return "", err
	}
	return string(r.data), nil
}

// Remember gives a dedup key an id.
func (q *Queue) Remember(ctx context.Context, key, id string) error {
	s, err := q.open(ctx)
	if err == nil {
		_, err = s.keys.put(ctx, token(key), []byte(id))
	}
	return err
}

// AddToTail records one of a topic's latest messages.
func (q *Queue) AddToTail(ctx context.Context, namespace, topic string, m v1.TopicMessage) error {
	s, err := q.open(ctx)
	if err != nil {
		return err
	}
	data, err := json.Marshal(m)
	if err == nil {
		_, err = s.tails.put(ctx, namespace+"."+token(topic), data)
	}
	return err
}

// Tail returns a topic's latest messages, oldest first.
func (q *Queue) Tail(ctx context.Context, namespace, topic string) (messages []v1.TopicMessage, err error) {
	if q.Unused() {
		return nil, nil
	}
	s, err := q.open(ctx)
	if err != nil {
		return nil, err
	}
	for r, err := range s.tails.all(ctx, namespace+"."+token(topic)) {
		if err != nil {
			return nil, err
		}
		if m := new(v1.TopicMessage); json.Unmarshal(r.data, m) == nil {
			messages = append(messages, *m)
		}
	}
	return messages, nil
}
