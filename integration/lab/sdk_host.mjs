// A host of Claude Code on the real Agent SDK, as the VS Code extension and the desktop app are.
// usage: node sdk_host.mjs SDK-FILE. It takes JSON-RPC requests on its input, and passes on all that the SDK says.
import { randomUUID } from "node:crypto"
import { createInterface } from "node:readline"
import { PassThrough } from "node:stream"

const sdk = await import(process.argv[2])
const send = (message) => console.log(JSON.stringify(message))
const conversations = new Map()

const methods = {
  async open({ session, options }) {
    const id = session ?? randomUUID()
    const selection = sdk.tool("selection", "The text that is selected in the editor.", {}, async () => ({ content: [] }))
    const mcpServers = { editor: sdk.createSdkMcpServer({ name: "editor", tools: [selection] }) }
    const conversation = { prompts: new PassThrough({ objectMode: true }), waiting: [] }
    // The user never answers a permission prompt.
    const canUseTool = () => new Promise(() => {})
    const named = session ? { resume: id } : { sessionId: id }
    const query = sdk.query({ prompt: conversation.prompts, options: { mcpServers, canUseTool, ...named, ...options } })
    conversations.set(id, conversation)
    ;(async () => {
      for await (const message of query) {
        send({ method: "message", params: message })
        if (message.type === "result") conversation.waiting.shift()?.(message)
      }
    })()
    await query.initializationResult()
    return id
  },

  prompt({ session, text }) {
    const { prompts, waiting } = conversations.get(session)
    prompts.write({ type: "user", message: { role: "user", content: text }, parent_tool_use_id: null })
    return new Promise((resolve) => waiting.push(resolve))
  },

  // As an editor does, it leaves out the sessions that scripts have run.
  list: async ({ cwd }) => (await sdk.listSessions({ dir: cwd, includeProgrammatic: false })).map((each) => each.sessionId),
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line)
  methods[method](params).then(
    (result) => send({ id, result }),
    (error) => send({ id, error: String(error) }),
  )
}
process.exit()
