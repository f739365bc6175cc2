// Requests to the server that served this page.
// Not a relative URL: that would inherit a password typed into the address bar, which fetch refuses.
const BASE = `${location.origin}${location.pathname}`;

export const address = (path) => BASE + path;
export const headers = {}; // of every request

export async function send(method, path, body, seconds) {
  let response;
  try {
    response = await fetch(address(path), {
      method,
      body: body instanceof Blob ? body : JSON.stringify(body),
      headers,
      signal: seconds && AbortSignal.timeout(1000 * seconds),
    });
  } catch {
    throw new Error("The server does not answer.");
  }
  if (response.ok) return response;
  if (response.status === 401) throw new Error("Reload the page to sign in. The password is the server's token.");
  const refusal = await response.json().catch(() => ({}));
  const message = refusal.error ?? `The server does not answer (status ${response.status}).`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const request = async (method, path, body, seconds) => (await send(method, path, body, seconds)).json();
export const fetchImage = async (path) => createImageBitmap(await (await send("GET", path)).blob());
export const forCamera = (name) => (name ? `camera=${encodeURIComponent(name)}` : "");
export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
