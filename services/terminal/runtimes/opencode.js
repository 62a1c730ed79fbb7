// Runs inside OpenCode. It reports events through the launch's hook, and takes messages on a Unix socket.
import { execFile } from "node:child_process"
import { existsSync, readFileSync, rmSync } from "node:fs"
import { createServer } from "node:net"

const launch = JSON.parse(readFileSync(new URL("launch.json", import.meta.url), "utf8"))
const REPORTED = /^(permission\.(asked|replied)|question\.(asked|replied|rejected)|session\.error)$/

// Without rules or memory a hook has nothing to say, and is not waited for.
const isGuided = () => existsSync(new URL("rules", import.meta.url))

// An OpenCode that the agent itself runs inherits this plugin, and must not speak for the agent.
const nested = (process.env.BACKLINE_OPENCODE_PID ??= String(process.pid)) !== String(process.pid)

export const Backline = async ({ client }) => {
  if (nested) return {}
  const subagents = new Set()
  const titles = new Map()
  const turns = new Map()
  let last // Where the last prompt went, and with which agent and model.
  let guidance // The rules and memory for its turn.
  let reports = Promise.resolve("")

  // In order, and resolving to what the hook printed.
  const report = (name, session, fields) => {
    const from = subagents.has(session) ? { agent_id: session } : {}
    const payload = JSON.stringify({ hook_event_name: name, session_id: session, ...from, ...fields })
    const run = (done) => {
      const hook = execFile("/bin/sh", ["-c", `exec ${launch.hook}`], { maxBuffer: 1 << 24 }, (_, said) => done(said))
      hook.stdin.on("error", () => {}).end(payload)
    }
    return (reports = reports.then(() => new Promise(run)).catch(() => ""))
  }

  // The screen may have moved to another conversation, agent or model since. Then only a paste goes the right way.
  const isOnScreen = ({ title, footer }) => {
    const shown = title.replace(/^OC \| /, "").replace(/(\.\.\.|…)$/, "")
    const words = (text) => `${text.toLowerCase().replace(/[\s·_-]+/g, " ").trim()} `
    const named = shown && titles.get(last?.session)?.startsWith(shown)
    return named && last.name && words(footer).startsWith(words(`${last.agent} ${last.name}`))
  }

  rmSync(launch.socket, { force: true })
  const server = createServer((connection) => {
    const chunks = []
    connection.on("error", () => {})
    connection.on("data", (chunk) => {
      chunks.push(chunk)
      if (chunk.at(-1) !== 10) return
      const message = JSON.parse(Buffer.concat(chunks).toString())
      if (!isOnScreen(message)) return connection.end("refused\n")
      const { session, agent, model, variant } = last
      const body = { agent, model, variant, parts: [{ type: "text", text: message.text }] }
      client.session.promptAsync({ path: { id: session }, body }).catch(() => {})
      connection.end("taken\n")
    })
  })
  server.on("error", () => {}).listen(launch.socket).unref()

  return {
    dispose: async () => {
      server.close()
      await reports
    },
    // By itself OpenCode asks about almost nothing. The last rule that matches wins, so the user's own come after ours.
    config: async (config) => {
      const theirs = config.permission ?? {}
      if (typeof theirs === "string" || "*" in theirs) return
      config.permission = { ...theirs }
      for (const tool of launch.asks) {
        const rules = theirs[tool] ?? "ask"
        config.permission[tool] = typeof rules === "string" || "*" in rules ? rules : { "*": "ask", ...rules }
      }
      if (launch.asks.includes("edit") && !theirs.edit) {
        // Our rule would otherwise let the plan agent edit, after asking.
        const plan = ((config.agent ??= {}).plan ??= {})
        plan.permission = { edit: { "*": "deny", "*plans/*.md": "allow" }, ...plan.permission }
      }
    },
    "chat.message": async (input, output) => {
      const { agent, model, variant } = { ...input, ...output.message }
      const session = input.sessionID
      if (!subagents.has(session)) last = { name: last?.name, session, agent, model, variant: variant ?? model?.variant }
      const parts = output.parts.filter((part) => part.type === "text")
      const answer = report("chat.message", session, { output: { parts } })
      if (!subagents.has(session)) guidance = isGuided() ? answer : undefined
    },
    // It runs before each call to the model, so a compaction loses nothing.
    "experimental.chat.system.transform": async (input, output) => {
      const said = input.sessionID === last?.session && (await guidance)
      if (said) output.system.push(JSON.parse(said))
    },
    "chat.params": async (input) => {
      if (input.sessionID === last?.session && input.model.id === last.model?.modelID) {
        last.name = `${input.model.name} ${input.provider.name ?? input.provider.info?.name}`
      }
    },
    "experimental.text.complete": async (input, output) => {
      if (turns.has(input.sessionID)) turns.set(input.sessionID, output.text)
    },
    "tool.execute.before": async (input, output) => {
      const answer = report("tool.execute.before", input.sessionID, { tool_name: input.tool, input, output })
      const refusal = isGuided() && (await answer)
      if (refusal) throw new Error(JSON.parse(refusal))
    },
    "tool.execute.after": async (input, output) => {
      const text = await report("tool.execute.after", input.sessionID, { input })
      if (!text) return
      // An MCP tool's result is a list of parts.
      if (Array.isArray(output.content)) output.content.push({ type: "text", text })
      else output.output += `\n\n${text}`
    },
    event: async ({ event: { type, properties } }) => {
      const { info, sessionID: session } = properties
      if (type === "session.created" || type === "session.updated") {
        titles.set(info.id, info.title)
        if (info.parentID) subagents.add(info.id)
      } else if (type === "session.status" && properties.status.type !== "idle" && !turns.has(session)) {
        turns.set(session, "")
        report(type, session, { properties })
      } else if (type === "session.idle" && turns.has(session)) {
        report(type, session, { reply: turns.get(session) })
        turns.delete(session)
      } else if (REPORTED.test(type) || (type === "message.updated" && info.time?.completed)) {
        report(type, session, { properties })
      }
    },
  }
}
