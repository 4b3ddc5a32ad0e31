package queue

import (
	"context"
	"encoding/json"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
)

// This file holds what is kept beside the events: triggers' bookmarks, dedup keys and topics' tails.

// Bookmark returns the bookmark that a trigger last saved, or nil.
func (q *Queue) Bookmark(ctx context.Context, owner event.Owner) (note []byte, err error) {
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

// SaveBookmark replaces a trigger's bookmark. A nil bookmark deletes it.
func (q *Queue) SaveBookmark(ctx context.Context, owner event.Owner, note []byte) error {
	s, err := q.open(ctx)
	var saved Position
	if err == nil && note != nil {
		saved, err = s.notes.put(ctx, subjectOf(owner), note)
	}
	if err != nil {
		return err
	}
	for r, err := range s.notes.all(ctx, subjectOf(owner)) {
		if err == nil && r.Sequence != saved.Sequence {
			err = s.notes.remove(ctx, r.Position)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// BookmarkOwners lists the triggers that have bookmarks.
func (q *Queue) BookmarkOwners(ctx context.Context) (owners []event.Owner, err error) {
	if q.IsUnused() {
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

// LookUpKey returns the id that a dedup key was given within [DedupWindow], or "".
func (q *Queue) LookUpKey(ctx context.Context, key string) (id string, err error) {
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

// SaveKey gives a dedup key an id.
func (q *Queue) SaveKey(ctx context.Context, key, id string) error {
	s, err := q.open(ctx)
	if err == nil {
		_, err = s.keys.put(ctx, token(key), []byte(id))
	}
	return err
}

// AddRecentMessage records one of a topic's latest messages.
func (q *Queue) AddRecentMessage(ctx context.Context, namespace, topic string, m v1.TopicMessage) error {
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

// RecentMessages returns a topic's latest messages, oldest first.
func (q *Queue) RecentMessages(ctx context.Context, namespace, topic string) (messages []v1.TopicMessage, err error) {
	if q.IsUnused() {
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
