// The session, which stands for a token. It is kept where only this origin's scripts can read it.

const key = 'stoke-session';
const endpoint = '/console/session';

export function signedIn() {
  return localStorage.getItem(key) !== null;
}

/**
 * Sends a request with the session.
 * @param {string} url
 * @param {RequestInit & {headers?: Record<string, string>}} [options]
 */
export function request(url, options = {}) {
  const headers = {
    ...options.headers,
    Authorization: `Bearer ${localStorage.getItem(key)}`,
    'X-Utc-Offset': String(-new Date().getTimezoneOffset()),
  };
  return fetch(url, { ...options, headers, mode: 'same-origin' });
}

/**
 * Trades a ticket or a token for a session.
 * @param {URLSearchParams} proof
 * @returns {Promise<string>} why that was refused, or nothing
 */
export async function signIn(proof) {
  try {
    const response = await fetch(endpoint, { method: 'POST', body: proof });
    const text = await response.text();
    if (!response.ok) return text;
    localStorage.setItem(key, text);
    return '';
  } catch {
    return 'The server cannot be reached.';
  }
}

export function forget() {
  localStorage.removeItem(key);
}

export async function signOut() {
  await request(endpoint, { method: 'DELETE' }).catch(() => {}); // then it expires by itself
  forget();
}
