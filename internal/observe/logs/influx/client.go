package influx

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"
)

const (
	// A write holds up those behind it. A search holds up only whoever asked.
	writeTimeout, queryTimeout = 10 * time.Second, time.Minute
)

// A database's name cannot be bound, so it may have nothing that would need quoting.
var databaseName = regexp.MustCompile(`^[\w-]+$`)

// A client speaks to one database.
type client struct {
	http                                 *http.Client
	server, database, username, password string
}

func newClient(config Config) (*client, error) {
	// No error repeats the URL: where it is malformed, any part could be a password.
	u, err := url.Parse(config.URL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.RawQuery+u.Fragment != "" || strings.Contains(u.Path, "@") {
		return nil, errors.New("want InfluxDB's URL, as http(s)://[USER:PASSWORD@]HOST:PORT/DATABASE")
	}
	prefix, database := path.Split(strings.TrimSuffix(u.Path, "/"))
	if !databaseName.MatchString(database) {
		return nil, errors.New("the URL must end in a database's name, of letters, digits, - and _, such as /stoke")
	}
	password, _ := u.User.Password()
	return &client{
		http: &http.Client{
			Transport:     http.DefaultTransport.(*http.Transport).Clone(),
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		server: u.Scheme + "://" + u.Host + prefix, database: database,
		username: cmp.Or(config.Username, u.User.Username()), password: cmp.Or(config.Password, password),
	}, nil
}

// A refusal is InfluxDB's own error.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string {
	if r.status == http.StatusUnauthorized || r.status == http.StatusForbidden {
		return r.text + "; check the server's --log-store-username and --log-store-password"
	}
	return r.text
}

func lacksDatabase(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && strings.HasPrefix(r.text, "database not found")
}

// A series is a part of a query's result. Its values are strings and json.Numbers, or nil.
type series struct {
	Values  [][]any
	Partial bool
}

type answer struct {
	Error   string
	Results []struct {
		Error  string
		Series []series
	}
}

// query runs a statement with bound parameters, and returns its rows. A database that is not there yet has none.
func (c *client) query(ctx context.Context, statement string, params map[string]any) ([][]any, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	bound, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	form := url.Values{"q": {statement}, "params": {string(bound)}, "epoch": {"ns"}}
	found, err := c.post(ctx, "query", "application/x-www-form-urlencoded", strings.NewReader(form.Encode()))
	if lacksDatabase(err) {
		return nil, nil
	} else if found.Partial {
		return nil, fmt.Errorf("InfluxDB at %s cut its answer short; ask for fewer lines, or raise its max-row-limit", c.server)
	}
	return found.Values, err
}

// write stores points in line protocol, and creates the database if need be.
func (c *client) write(ctx context.Context, points string) error {
	_, err := c.post(ctx, "write", "text/plain", strings.NewReader(points))
	if !lacksDatabase(err) {
		return err
	}
	if _, err := c.query(ctx, `CREATE DATABASE "`+c.database+`"`, nil); err != nil {
		return fmt.Errorf("the database %s is missing, and only an admin can create it: %w", c.database, err)
	}
	_, err = c.post(ctx, "write", "text/plain", strings.NewReader(points))
	return err
}

func (c *client) post(ctx context.Context, endpoint, contentType string, body io.Reader) (found series, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("InfluxDB at %s: %w", c.server, err)
		}
	}()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.server+endpoint+"?db="+c.database, body)
	if err != nil {
		return found, err
	}
	if req.Header.Set("Content-Type", contentType); c.username != "" {
		req.SetBasicAuth(c.username, c.password)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return found, errors.Unwrap(err) // without the URL again
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNoContent {
		return found, nil
	}
	var a answer
	decoder := json.NewDecoder(resp.Body)
	decoder.UseNumber()
	err = decoder.Decode(&a)
	for _, result := range a.Results {
		if a.Error = cmp.Or(a.Error, result.Error); len(result.Series) > 0 {
			found = result.Series[0]
		}
	}
	if a.Error != "" || resp.StatusCode != http.StatusOK {
		return series{}, &refusal{resp.StatusCode, fmt.Sprintf("%.300s", cmp.Or(a.Error, resp.Status))}
	}
	return found, err
}

func text(value any) string {
	s, _ := value.(string)
	return s
}

func integer(value any) int64 {
	number, _ := value.(json.Number)
	n, _ := number.Int64()
	return n
}
