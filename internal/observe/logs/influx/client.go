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
	// writeTimeout is short, because a slow write delays all later writes.
	writeTimeout = 10 * time.Second
	// queryTimeout can be longer, because a slow query delays only its caller.
	queryTimeout = time.Minute
)

// databaseName matches the allowed names of a database. InfluxQL cannot take the name as a bound
// parameter, so the name must not contain any character that would need escaping.
var databaseName = regexp.MustCompile(`^[\w-]+$`)

// A client sends queries and writes to one InfluxDB database over HTTP.
type client struct {
	http                                 *http.Client
	server, database, username, password string
}

func newClient(config Config) (*client, error) {
	// The errors here never quote the URL, because any part of a malformed URL could be a password.
	parsed, err := url.Parse(config.URL)
	if err != nil || !isServerURL(parsed) {
		return nil, errors.New("want InfluxDB's URL, as http(s)://[USER:PASSWORD@]HOST:PORT/DATABASE")
	}
	prefix, database := path.Split(strings.TrimSuffix(parsed.Path, "/"))
	if !databaseName.MatchString(database) {
		return nil, errors.New("the URL must end in a database's name, of letters, digits, - and _, such as /stoke")
	}
	password, _ := parsed.User.Password()
	return &client{
		http: &http.Client{
			Transport:     http.DefaultTransport.(*http.Transport).Clone(),
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		server:   parsed.Scheme + "://" + parsed.Host + prefix,
		database: database,
		username: cmp.Or(config.Username, parsed.User.Username()),
		password: cmp.Or(config.Password, password),
	}, nil
}

// isServerURL reports whether u is an HTTP or HTTPS URL with a host, and with no query or fragment.
// It also rejects an @ in the path, which suggests that a password with an unescaped slash was parsed as the path.
func isServerURL(u *url.URL) bool {
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Host != "" && u.RawQuery == "" && u.Fragment == "" && !strings.Contains(u.Path, "@")
}

// A serverError is an error response from InfluxDB, as opposed to a failure to reach InfluxDB.
type serverError struct {
	status int
	text   string
}

func (e *serverError) Error() string {
	if e.status == http.StatusUnauthorized || e.status == http.StatusForbidden {
		return e.text + "; check the server's --log-store-username and --log-store-password"
	}
	return e.text
}

func isDatabaseNotFound(err error) bool {
	serverErr, ok := errors.AsType[*serverError](err)
	return ok && strings.HasPrefix(serverErr.text, "database not found")
}

// isPermanentWriteError reports whether InfluxDB rejected the points themselves, so that a retry would fail again.
func isPermanentWriteError(err error) bool {
	serverErr, ok := errors.AsType[*serverError](err)
	if !ok {
		return false
	}
	return serverErr.status == http.StatusRequestEntityTooLarge ||
		strings.HasPrefix(serverErr.text, "partial write") ||
		strings.HasPrefix(serverErr.text, "unable to parse")
}

// A series holds the rows of a query's result. Each value in a row is a string, a json.Number or nil.
type series struct {
	Values  [][]any
	Partial bool
}

// A response is the JSON body that InfluxDB returns.
type response struct {
	Error   string
	Results []struct {
		Error  string
		Series []series
	}
}

// query runs a statement with bound parameters, and returns its rows. It returns no rows if the database does not exist yet.
func (c *client) query(ctx context.Context, statement string, params map[string]any) ([][]any, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	bound, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	form := url.Values{"q": {statement}, "params": {string(bound)}, "epoch": {"ns"}}
	found, err := c.post(ctx, "query", "application/x-www-form-urlencoded", strings.NewReader(form.Encode()))
	if isDatabaseNotFound(err) {
		return nil, nil
	}
	if found.Partial {
		return nil, fmt.Errorf("InfluxDB at %s truncated its response; ask for fewer lines, or raise its max-row-limit", c.server)
	}
	return found.Values, err
}

// write stores points in line protocol, and creates the database if it does not exist.
func (c *client) write(ctx context.Context, points string) error {
	_, err := c.post(ctx, "write", "text/plain", strings.NewReader(points))
	if !isDatabaseNotFound(err) {
		return err
	}
	if _, err := c.query(ctx, `CREATE DATABASE "`+c.database+`"`, nil); err != nil {
		return fmt.Errorf("the database %s is missing, and only an admin can create it: %w", c.database, err)
	}
	_, err = c.post(ctx, "write", "text/plain", strings.NewReader(points))
	return err
}

// post sends a request to an API endpoint, and returns the first series of the result, if there is a series.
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
	req.Header.Set("Content-Type", contentType)
	if c.username != "" {
		req.SetBasicAuth(c.username, c.password)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return found, errors.Unwrap(err) // drop the *url.Error wrapper, which would repeat the server's URL
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNoContent {
		return found, nil
	}
	return decodeResponse(resp)
}

// decodeResponse returns the first series in a response's body, or a [*serverError] if the response reports an error.
func decodeResponse(resp *http.Response) (found series, err error) {
	var body response
	decoder := json.NewDecoder(resp.Body)
	decoder.UseNumber()
	err = decoder.Decode(&body)
	message := body.Error
	for _, result := range body.Results {
		message = cmp.Or(message, result.Error)
		if len(result.Series) > 0 {
			found = result.Series[0]
		}
	}
	if message != "" || resp.StatusCode != http.StatusOK {
		return series{}, &serverError{status: resp.StatusCode, text: fmt.Sprintf("%.300s", cmp.Or(message, resp.Status))}
	}
	return found, err
}

// asString returns a value from a row as a string, or "" if it has another type.
func asString(value any) string {
	s, _ := value.(string)
	return s
}

// asInt64 returns a value from a row as an integer, or 0 if it has another type.
func asInt64(value any) int64 {
	number, _ := value.(json.Number)
	n, _ := number.Int64()
	return n
}
