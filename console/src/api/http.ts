// Calls to the state server and to the order API.

const READ_PATIENCE_MS = 5_000;
const CHANGE_PATIENCE_MS = 60_000;

/** A refusal, or with status 0 no answer at all. */
export class Problem extends Error {
  constructor(
    readonly status: number,
    detail: string,
  ) {
    super(detail);
  }
}

type Query = Record<string, string | number | boolean | null | undefined>;

export class Api {
  private readonly byFleet = new Map<string, Api>();

  constructor(
    private readonly name: string,
    readonly base: string,
    readonly token: string | null,
    readonly fleet: string | null = null,
  ) {}

  /** It returns the same object each time, since pages start again when theirs changes. */
  inFleet(fleet: string): Api {
    if (!this.byFleet.has(fleet)) this.byFleet.set(fleet, new Api(this.name, this.base, this.token, fleet));
    return this.byFleet.get(fleet)!;
  }

  async text(path: string): Promise<string> {
    return this.send("GET", path, null, READ_PATIENCE_MS);
  }

  async get<T>(path: string, query: Query = {}): Promise<T> {
    const given = Object.entries(query).filter(([, value]) => value != null);
    const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
    return JSON.parse(await this.text(given.length ? `${path}?${search}` : path));
  }

  /** A read whose question is too large for a URL. */
  async search<T>(path: string, question: object): Promise<T> {
    return JSON.parse(await this.send("POST", path, JSON.stringify(question), READ_PATIENCE_MS));
  }

  /** With a `key`, sending it again does no more than sending it once. */
  async post<T>(path: string, body: object | Blob = {}, key?: string): Promise<T> {
    const content = body instanceof Blob ? body : JSON.stringify(body);
    return JSON.parse(await this.send("POST", path, content, CHANGE_PATIENCE_MS, key));
  }

  async delete(path: string): Promise<void> {
    await this.send("DELETE", path, null, CHANGE_PATIENCE_MS);
  }

  private async send(
    method: string,
    path: string,
    body: BodyInit | null,
    patience: number,
    key?: string,
  ): Promise<string> {
    const headers: Record<string, string> = key ? { "idempotency-key": key } : {};
    if (this.token) headers["authorization"] = `Bearer ${this.token}`;
    if (this.fleet) headers["hexrank-fleet"] = this.fleet;
    const silence = (): never => {
      throw new Problem(0, `${this.name} does not answer`);
    };
    const signal = AbortSignal.timeout(patience);
    const response = await fetch(this.base + path, { method, headers, body, signal }).catch(silence);
    const text = await response.text().catch(silence);
    if (response.ok) return text;
    const isProblem = response.headers.get("content-type")?.includes("json");
    throw new Problem(response.status, isProblem ? JSON.parse(text).detail : `HTTP ${response.status}`);
  }
}

/** A path or link, with each value in it percent-encoded. */
export function url(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/** For a `catch`: what is not there is null, and any other failure stands. */
export function absent(error: unknown): null {
  if (error instanceof Problem && error.status === 404) return null;
  throw error;
}

export function randomKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
