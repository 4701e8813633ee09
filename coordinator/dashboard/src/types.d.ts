// What the dashboard reads of the admin API. `proto/src/admin` says what each field means.

export type Health = "healthy" | "waiting" | "degraded" | "failing";

export interface ClusterStatus {
  cluster: string;
  brokers: string | null;
  members: Member[];
  workers: WorkerStatus[];
  applications: AppSummary[];
}

export interface Member {
  id: string;
  address: string;
  leader: boolean;
  voter: boolean;
  reachable: boolean;
  behind: number;
}

export interface WorkerStatus {
  id: string;
  address: string;
  state: string;
  threads: number;
  rack: string | null;
  tasks: number;
  standbys: number;
  last_heard_ms: number;
}

export interface ClusterEvent {
  sequence: number;
  at: number;
  application: string | null;
  task: string | null;
  worker: string | null;
  message: string;
  token: string | null;
}

export interface WorkerLive {
  id: string;
  load: number;
  memory_bytes: number | null;
  memory_used_bytes: number | null;
  memory_budget_bytes: number | null;
}

export interface ClusterLive {
  at: number;
  workers: WorkerLive[];
  concerns: { health: Health; message: string }[];
  moves: TaskMove[];
  applications: { name: string; health: Health; headline: string; rates: Rates }[];
}

export interface TaskMove {
  application: string;
  task: string;
  from: string | null;
  to: string;
  state: string;
  restored: number;
  restore_lag: number;
}

export interface Rates {
  input: number;
  output: number;
  commit_ms: number | null;
}

export interface HistoryPoint extends Rates {
  at: number;
  lag: number | null;
}

export interface AppSummary {
  name: string;
  state: string;
  version: number;
  guarantee: string;
  tasks: number;
  running: number;
  moving: number;
  lag: number | null;
}

export interface VersionDefinition {
  version: number;
  definition: { yaml?: { text: string }; rust?: { version: string } };
  previous: number | null;
  difference: string | null;
}

export interface AppStatus {
  layout: Layout;
  versions: {
    version: number;
    at: number;
    origin: string;
    declared_version: string | null;
    parameters: Record<string, string>;
  }[];
  rollout: Rollout | null;
  abandoned: string | null;
}

export interface Rollout {
  version: number;
  stage: "awaiting_workers" | "rebuilding" | "resharding" | "draining" | "stopping" | "switching";
  progress: { done: number; total: number; seconds_left: number | null } | null;
  waits_for: string | null;
}

export interface Layout {
  topics: { name: string; role: string | object; partitions: number }[];
  stores: { name: string; kind: string; sub_topology: number | null; meaning: string }[];
  rewrites: { rule: string; effect: string }[];
}

export interface AppLive {
  at: number;
  watched_since: number;
  summary: AppSummary;
  rates: Rates;
  lag_growth: number | null;
  nodes: NodeLive[];
  edges: Edge[];
  tasks: TaskLive[];
  errors: RecentError[];
  computed_topics: string[];
}

export interface NodeLive {
  id: number;
  name: string;
  operator: string;
  detail: string;
  role: "input" | "output" | "inner";
  reads: string[];
  writes: string | null;
  stores: string[];
  rate_in: number;
  rate_out: number;
  rate_dropped: number;
  busy: number;
  total: { received: number; emitted: number; dropped: Record<string, number> };
  last_input_at: number | null;
  last_output_at: number | null;
}

export interface Edge {
  from: number;
  to: number;
  topic: string | null;
}

export interface TaskLive {
  name: string;
  owner: string | null;
  state: string;
  moving_to: string | null;
  standbys: { worker: string; warm: boolean; lag: number | null }[];
  trouble: string | null;
  figures: { lag: number | null; event_time: number | null; restored: number; restore_lag: number };
  rate: number;
  busy: number;
}

export interface RecentError {
  at: number;
  task: string;
  node: string;
  place: { topic: string; partition: number; offset: number } | null;
  cause: string;
  fate: "skipped" | "dead_lettered" | "stopped";
}

export interface Diagnosis {
  health: Health;
  headline: string;
  findings: Finding[];
}

export interface Finding {
  cause: string;
  health: Health;
  message: string;
  advice: string | null;
  node: number | null;
  task: string | null;
}

export interface RecordLine {
  key: unknown;
  window?: { start: number; end: number };
  value: unknown;
  timestamp: number;
  headers?: unknown;
}

export interface Rows {
  rows: RecordLine[];
  next: string | null;
  served: { partition: number; worker: string; position: number[]; standby: { lag: number | null } | null }[];
}

export interface Latest {
  records: { partition: number; offset: number; record: RecordLine }[];
}
