// What the state server answers, as far as the console reads it.

export const STATUSES = ["available", "offered", "assigned", "on_trip", "offline"] as const;
export type Status = (typeof STATUSES)[number];

export interface Session {
  version: string;
  is_admin: boolean;
  /** The names of the fleets that the token may use. */
  fleets: string[];
  is_confined: boolean;
  node_id: number | null;
  /** The other nodes that have ever answered this one. */
  contacts: { node_id: number; http: string; silent_ms: number }[];
  records_pings: boolean;
  tiles_url: string | null;
  tiles_credit: string | null;
  orders_url: string | null;
  orders_token: string | null;
}

export interface Page<T> {
  items: T[];
  next: string | null;
}

export interface Point {
  lat: number;
  lng: number;
}

export interface Fix extends Point {
  heading_deg?: number | null;
  speed_mps?: number | null;
}

export interface Located extends Fix {
  courier_id: string;
  status: Status;
}

export interface CellCount {
  cell: string;
  status: Status;
  couriers: number;
}

export interface Courier {
  courier_id: string;
  version: number;
  status: Status;
  jobs: string[];
  max_jobs: number;
  offer_id: number | null;
  tags: string[];
  block: { author: string; reason: string } | null;
  attributes?: Record<string, string | number>;
  position: Fix | null;
  last_ping_at: string | null;
}

export interface Place {
  courier_id: string;
  state: "waiting" | "reserved" | "leaving" | "waitlisted" | "kept" | "not_queued";
  area_id: string | null;
  position: number | null;
  queue_length: number | null;
  estimated_wait_s: number | null;
  misses: number;
  cooldown_until: string | null;
  kept_until: string | null;
  passes: { area_id: string }[];
  last_departure: QueueEvent | null;
  why_not?: string;
  seen_in?: string;
  held_back?: Point & { fixes: number; event_ts: string; speed_mps: number };
}

export interface QueueEvent {
  seq: number;
  at: string;
  type: string;
  reason: string;
  by: { author?: string; note?: string; token?: string };
  courier_id?: string;
  area_id?: string;
  position?: number;
  evidence?: { accuracy_m?: number; outside_m?: number; silent_s?: number };
  other_area_id?: string;
}

export interface AuditEntry extends QueueEvent {
  entry_id: number;
  fleet?: string;
  name?: string;
  changes?: { field: string; from?: unknown; to?: unknown }[];
}

export interface Fence {
  fence_id: string;
  name: string | null;
  courier_id?: string | null;
  couriers_inside: number;
  dwell_s: number;
  exit_margin_m: number;
  tags: string[];
  once: boolean;
  expires_at?: string | null;
  /** A list leaves it out. */
  outline?: Outline;
}

export interface Loaded {
  created: number;
  replaced: number;
  unchanged: number;
  warnings?: string[];
  /** In a dry run, who would lose a place. */
  losses?: { courier_id: string }[];
}

export interface QueueChanges {
  length: number;
  changes: {
    courier_id: string;
    change: string;
    from?: number | null;
    to?: number | null;
    why_not?: string | null;
  }[];
}

type Ring = [lng: number, lat: number][];

export type Outline =
  | ({ type: "Circle"; radius_m: number } & Point)
  | { type: "Polygon"; coordinates: Ring[] }
  | { type: "MultiPolygon"; coordinates: Ring[][] };

export type Policy = Record<string, string | number | boolean | string[] | null>;

export interface Area {
  area_id: string;
  name: string | null;
  city_id: string | null;
  policy: Policy;
  outline: Outline;
  serves: Outline | null;
}

export interface AreaSummary {
  area_id: string;
  name: string | null;
  status: "active" | "paused";
  queue_length: number;
}

export interface AreaInView extends AreaSummary {
  size_m2: number;
  corner: [number, number];
}

export interface Member {
  courier_id: string;
  position: number;
  joined_at: string;
  state: "waiting" | "reserved" | "leaving";
  with_pass: boolean;
}

export interface Queue {
  generated_at: string;
  queue_length: number;
  waitlist_length: number;
  couriers: Member[];
}

export interface Offer {
  offer_id: number;
  jobs: string[];
  expires_at: string;
}

export interface Counter {
  counter_id: string;
  limit: number;
  used: number;
  held: number;
}

export interface Lease {
  name: string;
  holder: string;
  token: number;
  expires_at: string;
}

export interface Cluster {
  leader: number | null;
  term: number;
  nodes: {
    node_id: number;
    address: string;
    role: string;
    behind: number | null;
    silent_ms: number | null;
  }[];
}
