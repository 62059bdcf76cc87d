// A `settee serve` process that cannot outlive this one.

const { spawn } = require('node:child_process')
const { rm } = require('node:fs/promises')
const { stderr } = require('node:process')
const { clearTimeout, setTimeout } = require('node:timers')

const { SetteeError, environment } = require('./command.js')

// The server stops when the pipe to it closes, which the system sees to however this process ends.
const SERVE = ['serve', '--temp', '--json', '--listen=127.0.0.1', '--port=0', '--stop-on-stdin']
const STOP_MS = 30_000

/**
 * The line that the server prints when it is ready.
 * @typedef {object} Ready
 * @property {string} connection_string
 * @property {number} kv
 * @property {number} mgmt
 * @property {number} query
 * @property {number} analytics
 * @property {number | null} mqtt
 * @property {string} data
 * @property {{ certificate: string }} [tls]
 */

/**
 * @typedef {object} Running
 * @property {Ready} ready
 * @property {number} pid
 * @property {() => void} check Throws an error that says what became of the server, unless it is running.
 * @property {() => Promise<void>} stop Resolves when the server and its store have gone.
 */

/**
 * Starts the server, and waits for its ready line.
 * @param {string} program
 * @param {string[]} args
 * @param {Record<string, string>} variables
 * @returns {Promise<Running>}
 */
async function serve(program, args, variables) {
  // Detached, since Ctrl-C is for the tests, whose clean-up may still need the server.
  const env = { ...environment(), ...variables }
  const child = spawn(program, [...SERVE, ...args], { env, detached: true, windowsHide: true })
  let messages = ''
  /** @param {string} text */
  const collect = (text) => (messages += text)
  child.stderr.setEncoding('utf8').on('data', collect)
  child.on('error', (error) => collect(`Cannot run ${program}: ${error.message}`))
  // A server that has gone cannot be written to, and need not be.
  child.stdin.on('error', () => {})
  const handles = [child, .../** @type {import('node:net').Socket[]} */ ([child.stdin, child.stdout, child.stderr])]
  const closed = new Promise((resolve) => child.on('close', resolve))

  async function end() {
    child.stdin.end()
    for (const handle of handles) handle.ref()
    const timer = setTimeout(() => child.kill('SIGKILL'), STOP_MS)
    await closed
    clearTimeout(timer)
  }

  /** @type {string} */
  const line = await new Promise((resolve) => {
    let output = ''
    child.stdout.setEncoding('utf8').on('data', (text) => (output += text).includes('\n') && resolve(output))
    closed.then(() => resolve(''))
  })
  if (!line.startsWith('{')) {
    await end()
    throw new SetteeError(`settee serve did not start. ${messages}`.trim())
  }
  /** @type {Ready} */
  const ready = JSON.parse(line.slice(0, line.indexOf('\n')))
  stderr.write(messages)
  child.stderr.off('data', collect).on('data', (text) => stderr.write(text))
  // Tests that forget to stop the server still end, and it ends with them.
  for (const handle of handles) handle.unref()

  /** @type {Promise<void> | undefined} */
  let stopped
  return {
    ready,
    pid: Number(child.pid),
    check() {
      const ending = child.signalCode ?? child.exitCode
      if (stopped) throw new SetteeError('the server has been stopped')
      if (ending !== null) throw new SetteeError(`the server ended with status ${ending}`)
    },
    // A server that was killed has left its folder.
    stop: () => (stopped ??= end().then(() => rm(ready.data, { recursive: true, force: true }))),
  }
}

module.exports = { serve }
