// The parts of the plugin APIs of opencode 1.x and OpenCode 2 that the bridges use.

/** The data of an event from either server. Its fields depend on the event's type, and change between releases. */
type ServerEventData = Record<string, any>

declare namespace V1 {
  /** An effect for every tool, or a table of effects by tool and then by pattern. */
  type Rules = string | RuleTable | undefined
  interface RuleTable {
    [name: string]: Rules
  }

  interface Session {
    id: string
    parentID?: string
    directory: string
    title: string
    time: { created: number }
  }

  interface Message {
    info: { role: string; agent: string; variant?: string; model: Ui.Model; time: { created: number } }
  }

  type Route<Data = unknown> = (request: { path: Record<string, string>; body?: object }) => Promise<{ data: Data }>

  interface Client {
    session: {
      get: Route<Session>
      messages: Route<Message[]>
      abort: Route
      promptAsync: Route
      status(): Promise<{ data?: Record<string, unknown> }>
    }
    tui: { showToast(request: { body: object }): Promise<unknown> }
    postSessionIdPermissionsPermissionId: Route
    _client: { get(request: { url: "/skill" }): Promise<{ data?: { name: string; location: string }[] }> }
  }

  interface Config {
    permission?: Rules
    agent?: Record<string, { permission?: Rules }>
    plugin?: (string | [string, unknown])[]
    command?: Record<string, object>
  }

  interface Part {
    id: string
    [field: string]: unknown
  }

  interface Hooks {
    dispose?(): Promise<void>
    event?(input: { event: { type: string; properties?: ServerEventData } }): Promise<unknown>
    config?(config: Config): Promise<void>
    "command.execute.before"?(input: { command: string; sessionID: string; arguments: string }): Promise<void>
    "chat.message"?(input: { sessionID: string }, output: { message: { id: string }; parts: Part[] }): Promise<void>
    "chat.params"?(input: { sessionID: string }): Promise<void>
    "experimental.chat.system.transform"?(input: { sessionID?: string }, output: { system: string[] }): Promise<void>
    "tool.execute.before"?(input: { tool: string; sessionID: string; callID: string }, output: { args: ToolInput }): Promise<void>
    "shell.env"?(input: { sessionID?: string; callID: string }, output: { env: Record<string, string> }): Promise<void>
  }
}

declare namespace V2 {
  type Hook<Inputs> = { hook<Name extends keyof Inputs>(name: Name, handle: (input: Inputs[Name]) => unknown): Promise<void> }
  type Listing<Each> = { list(): Promise<{ data: Each[] }> }

  interface Session {
    parentID?: string
    title: string
    location: { directory: string }
    fork?: { sessionID: string }
    time: { created: number | string }
  }

  interface Agent {
    id: string
    permissions: { action: string; resource: string; effect: string }[]
  }

  interface Connections {
    active(provider: string): Promise<unknown>
    resolve(connection: unknown): Promise<{ expires: number } | undefined>
  }

  interface Command {
    name: string
    description: string
    execute(input: { sessionID: string; prompt: { text: string } }): Promise<void>
  }

  interface Context {
    location: { directory: string }
    integration: { connection: Connections }
    session: Hook<{ prompt: { sessionID: string }; context: { sessionID: string; system: object[] } }> & {
      get(request: { sessionID: string }): Promise<Session>
      interrupt(request: { sessionID: string }): Promise<unknown>
      prompt(request: { sessionID: string; text: string }): Promise<unknown>
      synthetic(request: { sessionID: string; text: string; description: string; resume: boolean }): Promise<unknown>
    }
    tool: Hook<{ "execute.before": { sessionID: string; id: string; tool: string; input: ToolInput } }>
    shell: Hook<{ "create.before": { env: Record<string, string> } }>
    permission: Hook<{ evaluate: { agent: string; action: string; resources: string[]; effect: string; source?: { id: string } } }> & {
      reply(request: { sessionID: string; requestID: string; decision: "once" | "reject" }): Promise<unknown>
    }
    command: { transform(change: (commands: { add(command: Command): void }) => void): Promise<void> }
    event: { subscribe(options: { signal: AbortSignal }): AsyncIterable<{ type: string; data?: ServerEventData }> }
    plugin: Listing<{ source: { path?: string }; state: { status: string } }>
    skill: Listing<{ name: string; path: string }>
    agent: { list(): Promise<Agent[] | { data: Agent[] }> }
  }
}

/** The terminal UIs. */
declare namespace Ui {
  interface Model {
    providerID: string
    modelID: string
    variant?: string
  }

  interface Agent {
    id: string
    name: string
  }

  interface Provider {
    id: string
    name: string
    models: Record<string, { id: string; name: string }>
  }

  interface Element {
    parent: Element
    plainText?: unknown
    traits?: { role?: string }
    getChildren(): Element[]
  }

  interface Renderer {
    currentFocusedRenderable?: Element
  }

  interface V1Api {
    renderer: Renderer
    client: { app: { agents(): Promise<{ data: { name: string }[] }> } }
    route: { current: { params?: { sessionID?: string } } }
    state: { provider: Provider[] }
    lifecycle: { onDispose(stop: () => void): void }
  }

  interface V2Context {
    renderer: Renderer
    location: unknown
    data: { location: { agent: { list(location: unknown): Agent[] | undefined } } }
    ui: {
      toast: { show(toast: { message: string; variant: string; duration: number }): void }
      router: { current(): { sessionID?: string } }
      model?: { current(): Model | undefined }
    }
  }
}
