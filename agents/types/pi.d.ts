// The parts of the extension API of Pi and OMP that the bridges use.

declare namespace Pi {
  type Dialog = ((title: string, body: string | string[], options?: { signal?: AbortSignal }) => Promise<unknown>) & {
    /** On a dialog that we have wrapped: the agent's own. */
    original?: Dialog
  }

  interface Ui {
    confirm: Dialog
    select: Dialog
    notify(message: string, level: "info" | "warning"): void
  }

  interface Context {
    cwd: string
    hasUI: boolean
    ui: Ui
    sessionManager: {
      getSessionId(): string
      getSessionFile(): string
      getHeader(): { parentSession?: string; timestamp: string }
    }
    abort(): void
    isIdle(): boolean
    isProjectTrusted?(): boolean
  }

  interface Call {
    toolCallId: string
    toolName: string
  }

  /** The fields of each event. `Prompt` is the system prompt, which is a text in Pi and a list in OMP. */
  interface Events<Prompt> {
    input: { text: string }
    before_agent_start: { systemPrompt: Prompt }
    agent_end: { willContinue?: boolean }
    agent_settled: { aborted: boolean }
    auto_retry_end: { success: boolean }
    auto_retry_start: { errorMessage: string; delayMs: number }
    tool_call: Call & { input: ToolInput }
    tool_execution_start: Call & { args: ToolInput }
    tool_execution_end: Call
    tool_approval_requested: Call & { reason?: string }
    [other: string]: unknown
  }

  type On<Prompt> = <Name extends string>(event: Name, handle: (fields: Events<Prompt>[Name], ctx: Context) => unknown) => void

  interface Api<Prompt = string> {
    /** Only OMP has this. */
    arktype?: unknown
    on: On<Prompt>
    appendEntry(type: string, data: object): void
    sendUserMessage(text: string, options?: { deliverAs: "followUp" }): void
    registerCommand(name: string, command: { description: string; handler(words: string): Promise<void> }): void
  }

  interface OmpSettings {
    isConfigured(name: string): boolean
    get(name: string): unknown
    getShellConfig(): { env: Record<string, string> }
  }

  interface OmpApi extends Api<string[]> {
    pi: { settings: OmpSettings; warmHighlighter(): Promise<void> }
  }
}
