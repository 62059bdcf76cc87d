// Times the demo's start and the console's pages: SETTEE=target/release/settee node tests/console/measure.js
// Run tests/console/run first, which installs what this needs.

import { MINUTE, address, card, launch, logIn, newTab, readings, sees, serve } from './support.js'

const ROUNDS = 7

async function report(name, measure) {
  const times = []
  for (let round = 0; round < ROUNDS; round++) times.push(await measure())
  times.sort((a, b) => a - b)
  console.log(`${name.padEnd(64)} median ${times[ROUNDS >> 1].toFixed(0).padStart(5)} ms, slowest ${times.at(-1).toFixed(0).padStart(5)} ms`)
}

await report('serve --temp --demo, until the ready line', async () => {
  const start = performance.now()
  const server = await serve('--demo')
  const time = performance.now() - start
  await server.stop()
  return time
})

const [server, browser] = await Promise.all([serve(), launch()])
const page = await newTab(browser, server)
server.run(['ingest'], server.run(['generate', '--days', '7']))
const fields = (step) => ({ temperature: Math.round(2000 + 500 * Math.sin(step / 229)) / 100, humidity: step % 97 })
server.ingest(readings('long', 70 * 1440, MINUTE, Date.parse('2026-12-07T23:59:00Z'), fields))
await page.goto(address(server, 'store'))
await logIn(page)

await report('The Fleet page of the reference fleet, from a new load', async () => {
  await page.goto('about:blank')
  const start = performance.now()
  await page.goto(address(server, 'fleet'))
  await Promise.all([sees(card(page, 'Devices'), '1–25 of'), page.locator('canvas').waitFor()])
  return performance.now() - start
})

await page.goto(address(server, 'device', { device: 'long' }))
await page.locator('canvas').waitFor()
/** The time from a press of a span's button to the frame that shows it. */
const show = (span) => page.getByRole('button', { name: span, exact: true }).evaluate((button) => new Promise((resolve) => {
  const start = performance.now()
  const done = () => requestAnimationFrame(() => resolve(performance.now() - start))
  new MutationObserver(done).observe(document.querySelector('[aria-label=Plot] footer'), { childList: true, subtree: true })
  button.click()
}))
await report('A plot of 70 days of a reading a minute, from click to frame', () => show('1 h').then(() => show('All')))
await report('The same device over 24 hours', () => show('1 h').then(() => show('24 h')))
await Promise.all([browser.close(), server.stop()])
