// What the agents' runtimes have beyond Node's documented API.

declare const Bun: { $: unknown; main: string; resolveSync(name: string, from: string): string }

declare namespace NodeJS {
  interface Process {
    reallyExit(status: number): never
  }
}
