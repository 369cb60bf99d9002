// The files on the board, as the bridges read and write them. docs/formats.md describes each.
// Only the type checker reads this folder.

/** The arguments of a tool call. Each tool has its own. */
type ToolInput = Record<string, unknown>

interface Fence {
  message?: string
  interrupt?: boolean
  /** A copy of the session that is made after this time inherits the fence. */
  since?: number
  origin?: string
  successor?: string
  rehearsal?: boolean
}

interface Note {
  text?: string
  told?: boolean
  at?: number
  moves?: Record<string, string>
  merged?: Note & { roots?: string[] }
}

type Signal = { session: string; at: number } & (
  | { kind: "toast"; message: string; good?: boolean }
  | { kind: "answer"; question: string; yes: boolean }
  | { kind: "interrupt" }
  | { kind: "prompt"; text: string }
  | { kind: "export"; sessions: string[]; folder: string }
)

/** The fields that bridges read back. Each agent adds its own, for its adapter. */
interface SessionRecord {
  pid?: number
  birth?: string
  run?: string
  parent?: string
  cwd?: string
  title?: string
  closed?: boolean
  retry?: string
  [field: string]: unknown
}

/** What `Board.read` returns for each kind of file. */
interface BoardFiles {
  fences: Fence
  notes: Note
  signals: Signal | { kind?: undefined }
  sessions: SessionRecord
}

/** What handoff replies to each question: see handoff/hooks/queries.py. */
interface Replies {
  primer: string
  paths: string | null
  approval: boolean
  start: { message: string; good: boolean }
}
