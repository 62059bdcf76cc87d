// A served store, and a browser to look at it.

import assert from 'node:assert/strict'
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { createInterface } from 'node:readline'
import { chromium } from 'playwright-core'

const SOURCE = new URL('../../src/server/console/web/', import.meta.url)
const PATIENCE = 60_000
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(CB|SETTEE)_/.test(name)))

export const MINUTE = 60_000
export const DAY = 1440 * MINUTE

/** Starts `settee serve --temp`, which ends with this process at the latest. */
export async function serve(...options) {
  const args = ['serve', '--temp', '--port', '0', '--json', '--stop-on-stdin', ...options]
  const child = spawn(process.env.SETTEE, args, { env, stdio: ['pipe', 'pipe', 'inherit'] })
  const ended = once(child, 'exit')
  const { value: line } = await createInterface(child.stdout)[Symbol.asyncIterator]().next()
  const ready = JSON.parse(line)
  /** Runs a command on the store, and gives its output. */
  const run = (args, input) => execFileSync(process.env.SETTEE, ['--data', ready.data, ...args], { env, input, maxBuffer: 1 << 30, stdio: 'pipe' })
  return {
    ...ready,
    run,
    ingest: (readings) => run(['ingest', '--device', 'serial', '--time', 'ts'], readings.map((it) => JSON.stringify(it)).join('\n')),
    async rest(method, path, form) {
      const headers = { Authorization: `Basic ${btoa('Administrator:password')}` }
      const response = await fetch(new URL(path, ready.console), { method, headers, body: form && new URLSearchParams(form) })
      const text = await response.text()
      assert.ok(response.ok, text)
      return text
    },
    async stop() {
      child.stdin.end()
      await ended
    },
  }
}

export function launch() {
  const executablePath = process.env.CHROMIUM || execFileSync('sh', ['-c', 'command -v chromium']).toString().trim()
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'] })
}

/** A tab. Its `faults` are its script errors, its breaches of the content policy and its requests to other servers. */
export async function newTab(browser, server, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, timezoneId: 'Asia/Kathmandu', ...options })
  const faults = []
  page.setDefaultTimeout(PATIENCE)
  page.on('pageerror', (error) => faults.push(error.stack))
  page.on('console', (it) => it.type() === 'error' && !it.text().startsWith('Failed to load resource') && faults.push(it.text()))
  page.on('request', (it) => new URL(it.url()).origin === new URL(server.console).origin || faults.push(it.url()))
  if (process.env.FROM_SOURCE) {
    await page.route(`${server.console}*/**`, fromSource)
    await page.route(`${server.console}*.*`, fromSource)
  }
  return Object.assign(page, { faults })
}

async function fromSource(route) {
  const name = new URL(route.request().url()).pathname.slice('/ui/'.length)
  const contentType = { css: 'text/css', js: 'text/javascript', svg: 'image/svg+xml' }[name.split('.').pop()]
  await route.fulfill({ contentType, body: await readFile(new URL(name, SOURCE)) })
}

export async function logIn(page, user = 'Administrator', password = 'password') {
  await page.getByLabel('Username').fill(user)
  await page.getByLabel('Password').fill(password)
  await press(page, 'Log in')
  await page.locator('dialog').waitFor({ state: 'detached' })
}

export const address = (server, name, fields = {}) => `${server.console}#/${name}?${new URLSearchParams(fields)}`

export const press = (within, name) => within.getByRole('button', { name, exact: true }).click()

export const sees = (within, text) => within.getByText(text).first().waitFor()

export const card = (page, name) => page.locator('.card', { has: page.getByRole('heading', { name, exact: true }) })

/** The text of each cell of a table's body. */
export const cells = (within) => within.locator('tbody tr').evaluateAll((rows) => rows.map((row) => [...row.cells].map((it) => it.textContent)))

export const column = async (within, index = 0) => (await cells(within)).map((row) => row[index])

/** Presses a key in a plot, once that has been drawn. */
export async function pressInPlot(within, key) {
  const plot = within.locator('.plot')
  await plot.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))))
  await plot.press(key)
}

/** Waits for `read` to give what is expected. */
export async function becomes(read, expected) {
  for (const deadline = Date.now() + PATIENCE; ; await new Promise((resolve) => setTimeout(resolve, 50))) {
    try {
      return assert.deepEqual(await read(), expected)
    } catch (error) {
      if (Date.now() > deadline) throw error
    }
  }
}

/** So many readings of a device, of which the last is at `last`. */
export function readings(serial, count, every, last, fields = (step) => ({ temperature: 20 + (step % 7) })) {
  return Array.from({ length: count }, (_, step) => ({ serial, ts: new Date(last - (count - 1 - step) * every).toISOString(), ...fields(step) }))
}
