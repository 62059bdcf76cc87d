// However a process ends, its server does too.

import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { execPath, kill } from 'node:process'
import { createInterface } from 'node:readline'
import { test } from 'node:test'
import { setTimeout } from 'node:timers/promises'

import { start } from 'settee'

const patiently = { timeout: 120_000 }

async function launch(program, words) {
  const child = spawn(program, words, { stdio: ['ignore', 'pipe', 'ignore'] })
  const exit = once(child, 'exit')
  const [line] = await once(createInterface(child.stdout), 'line')
  return { child, exit, server: JSON.parse(line) }
}

async function hasGone({ pid, data }, signal) {
  // An orphan that has ended may never be reaped.
  const isRunning = () => /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', pid]).stdout)
  while (isRunning()) await setTimeout(50, null, { signal })
  assert.ok(!existsSync(data))
}

const starting = (then) => ['-e', `require('settee').start().then((it) => { console.log(JSON.stringify(it)); ${then} })`]

test('a process that forgets its server ends, and so does the server', patiently, async ({ signal }) => {
  const { exit, server } = await launch(execPath, starting(''))
  assert.deepEqual(await exit, [0, null])
  await hasGone(server, signal)
})

test('a killed process takes its server along', patiently, async ({ signal }) => {
  const { child, server } = await launch(execPath, starting('setTimeout(() => {}, 300_000)'))
  assert.ok(existsSync(server.data))
  child.kill('SIGKILL')
  await hasGone(server, signal)
})

test('a killed server leaves nothing', patiently, async () => {
  const server = await start()
  kill(server.pid, 'SIGKILL')
  await assert.rejects(server.reset(), /SIGKILL|did not answer/)
  await server.stop()
  assert.ok(!existsSync(server.data))
})

test('the command passes on a signal and an exit status', patiently, async () => {
  const command = 'node_modules/.bin/settee'
  const { child, exit, server } = await launch(command, ['serve', '--temp', '--port', '0', '--json'])
  child.kill('SIGTERM')
  assert.deepEqual(await exit, [0, null])
  assert.ok(!existsSync(server.data))
  assert.equal(spawnSync(command, ['frobnicate']).status, 2)
})
