package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/schedule"
)

// count reads a query parameter that says how many of something are wanted.
func count(r *http.Request, name string, usual, most int) (int, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return usual, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("the %s must be between 1 and %d, not %s", name, most, text))
	}
	return n, nil
}

func filterOf(r *http.Request) queue.Filter {
	return queue.Filter{Namespace: r.PathValue("namespace"), Function: r.URL.Query().Get("function"), ID: cmp.Or(r.PathValue("id"), r.URL.Query().Get("id"))}
}

func noLetter(f queue.Filter) error {
	return refusal(http.StatusNotFound, metav1.StatusReasonNotFound, "namespace %s has no dead letter %s", f.Namespace, f.ID)
}

// unstored explains a failure of the queue or of a broker.
func unstored(err error) error {
	switch {
	case errors.Is(err, queue.ErrFull):
		return apierrors.NewTooManyRequests(err.Error(), 1)
	case errors.Is(err, trigger.ErrRefused):
		return apierrors.NewBadRequest(err.Error())
	}
	return apierrors.NewServiceUnavailable(err.Error())
}

func (a *API) listLetters(w http.ResponseWriter, r *http.Request) error {
	most, err := count(r, "limit", 100, 100_000)
	if err != nil {
		return err
	}
	letters, err := a.Courier.Letters(r.Context(), filterOf(r), most, false)
	if err != nil {
		return unstored(err)
	}
	writeItems(w, letters)
	return nil
}

func (a *API) getLetter(w http.ResponseWriter, r *http.Request) error {
	if t := bearerOf(r); t.Access != v1.AccessFull {
		return forbidden(t, "is read-only, and a stored request may hold secrets")
	}
	letters, err := a.Courier.Letters(r.Context(), filterOf(r), 1, true)
	if err != nil {
		return unstored(err)
	} else if len(letters) == 0 {
		return noLetter(filterOf(r))
	}
	if !isSet(r, "credentials") {
		trigger.HideCredentials(letters[0].Request)
	}
	writeJSON(w, http.StatusOK, letters[0])
	return nil
}

// deliberate refuses to act on every dead letter unless that is asked for.
func deliberate(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if f := filterOf(r); f.ID == "" && f.Function == "" && !isSet(r, "all") {
			return apierrors.NewBadRequest("give an id, a function or all=true")
		}
		return handle(w, r)
	}
}

func (a *API) redriveLetters(w http.ResponseWriter, r *http.Request) error {
	queued, left, err := a.Courier.Redrive(r.Context(), filterOf(r))
	if left > 0 {
		warn(w, "dead letters", fmt.Sprintf("%d are left, since their function does not exist", left))
	}
	return writeCount(w, filterOf(r), queued, queued+left, err)
}

func (a *API) purgeLetters(w http.ResponseWriter, r *http.Request) error {
	purged, err := a.Courier.Purge(r.Context(), filterOf(r))
	return writeCount(w, filterOf(r), purged, purged, err)
}

func writeCount(w http.ResponseWriter, f queue.Filter, done, found int, err error) error {
	if err != nil {
		return unstored(err)
	} else if found == 0 && f.ID != "" {
		return noLetter(f)
	}
	writeJSON(w, http.StatusOK, map[string]int{"count": done})
	return nil
}

func (a *API) runTimer(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := a.whileServing(r)
	defer cancel()
	run, err := a.Timers.Fire(ctx, keyOf(r))
	if err == nil {
		writeJSON(w, http.StatusOK, run)
	}
	return err
}

// schedule lists the next times of a cron expression, which may depend on the server's zone.
func (a *API) schedule(w http.ResponseWriter, r *http.Request) error {
	n, err := count(r, "count", 1, 1000)
	if err != nil {
		return err
	}
	s, err := schedule.Parse(r.URL.Query().Get("cron"))
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	writeItems(w, s.Upcoming(time.Now(), n))
	return nil
}

func topicOf(r *http.Request) (v1.TopicReference, error) {
	topic := v1.TopicReference{MessageQueueType: strings.ToLower(cmp.Or(r.URL.Query().Get("type"), v1.QueueBuiltIn)), Topic: r.PathValue("name")}
	if problems := topic.Validate(); len(problems) > 0 {
		return topic, apierrors.NewBadRequest(problems.ToAggregate().Error())
	}
	return topic, nil
}

func (a *API) publish(w http.ResponseWriter, r *http.Request) error {
	topic, err := topicOf(r)
	if err = cmp.Or(err, mayPublish(bearerOf(r), &topic)); err != nil {
		return err
	}
	body, err := io.ReadAll(a.Limits.AsyncBody.Reader(r.Body))
	if errors.As(err, new(*limit.Exceeded)) {
		return fmt.Errorf("the message is %w", err)
	} else if err != nil {
		return apierrors.NewBadRequest("cannot read the message: " + err.Error())
	}
	publication, err := a.Topics.Publish(r.Context(), r.PathValue("namespace"), topic, r.Header.Get("Content-Type"), body)
	if err != nil {
		return unstored(err)
	}
	writeJSON(w, http.StatusOK, publication)
	return nil
}

func (a *API) peek(w http.ResponseWriter, r *http.Request) error {
	if t := bearerOf(r); t.Access != v1.AccessFull {
		return forbidden(t, "is read-only, and a message may hold secrets")
	}
	most, err := count(r, "limit", 10, queue.TailLength)
	if err != nil {
		return err
	}
	messages, err := a.Courier.Queue.Tail(r.Context(), r.PathValue("namespace"), r.PathValue("name"))
	if err != nil {
		return unstored(err)
	}
	writeItems(w, messages[max(0, len(messages)-most):])
	return nil
}
