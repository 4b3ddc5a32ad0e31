// The browser's session. The server issues a session secret, which the browser sends in place of an API token.
// The secret is kept in local storage, where only scripts from the console's origin can read it.

const secretStorageKey = 'stoke-session';
const sessionEndpoint = '/console/session';

/**
 * Reports whether the browser has a session secret. The session may nevertheless have ended on the server.
 * @returns {boolean}
 */
export function hasSession() {
  return localStorage.getItem(secretStorageKey) !== null;
}

/**
 * Calls fetch, and adds headers with the session secret and the browser's offset from UTC in minutes.
 * @param {string} url
 * @param {RequestInit & {headers?: Record<string, string>}} [options]
 * @returns {Promise<Response>}
 */
export function fetchWithSession(url, options = {}) {
  const headers = {
    ...options.headers,
    Authorization: `Bearer ${localStorage.getItem(secretStorageKey)}`,
    'X-Utc-Offset': String(-new Date().getTimezoneOffset()),
  };
  return fetch(url, { ...options, headers, mode: 'same-origin' });
}

/**
 * Exchanges a sign-in ticket or an API token for a session, and stores the session secret.
 * @param {URLSearchParams} credentials Has either a "ticket" field or a "token" field.
 * @returns {Promise<string>} An error message, or '' if sign-in succeeded.
 */
export async function signIn(credentials) {
  try {
    const response = await fetch(sessionEndpoint, { method: 'POST', body: credentials });
    const text = await response.text();
    if (!response.ok) return text;
    localStorage.setItem(secretStorageKey, text);
    return '';
  } catch {
    return 'The server cannot be reached.';
  }
}

/** Deletes the session secret from the browser. It does not end the session on the server. */
export function clearSession() {
  localStorage.removeItem(secretStorageKey);
}

/**
 * Ends the session on the server, and deletes the session secret from the browser.
 * @returns {Promise<void>}
 */
export async function signOut() {
  try {
    await fetchWithSession(sessionEndpoint, { method: 'DELETE' });
  } catch {
    // The server cannot be reached. The session stays on the server until it expires.
  }
  clearSession();
}
