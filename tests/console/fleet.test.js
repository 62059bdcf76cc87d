import assert from 'node:assert/strict'
import { after, describe, test } from 'node:test'
import { suite } from './suite.js'
import { DAY, MINUTE, address, becomes, card, cells, column, press, pressInPlot, readings, sees } from './support.js'

const { server, open, finish } = await suite('--bucket', 'vacant')
const now = Math.floor(Date.now() / MINUTE) * MINUTE
const SEVENTY_DAYS = 70 * 1440
const SPIKE = 40_000
const spikeTime = new Date(now - (SEVENTY_DAYS - 1 - SPIKE) * MINUTE).toISOString().slice(0, 19).replace('T', ' ')
const summary = (page) => page.getByRole('region', { name: 'Plot' }).locator('footer span').first()
const plotted = async (page) => Number((await summary(page).textContent()).split(' ')[0].replace(',', ''))

describe('Fleet', () => {
  after(finish)
  const steady = (step) => ({ temperature: 20, humidity: step })
  const all = [
    ...Array.from({ length: 30 }, (_, unit) => readings(`unit-${unit + 10}`, 100, 15 * MINUTE, now, steady)).flat(),
    ...readings('gone', 20, 15 * MINUTE, now - 3 * DAY, steady),
    ...readings('busy', SEVENTY_DAYS, MINUTE, now, (step) => ({ temperature: step === SPIKE ? 140.5 : 20, humidity: 40 })),
  ]
  server.ingest(all)

  test('the chatty and the silent are marked, and can be listed', async (t) => {
    const page = await open(t, 'fleet')
    const list = card(page, 'Devices')
    await sees(list, '1–25 of 32')
    const [busy, gone, usual] = await cells(list)
    assert.deepEqual([busy[1], busy[3], usual[1], usual[3]], ['Chatty', '1 min', 'OK', '15 min'])
    assert.deepEqual(gone.slice(0, 4), ['gone', 'Silent', '3 days ago', '15 min'])
    await press(list, 'Next')
    await sees(list, '26–32 of 32')
    await page.locator('a.tile', { hasText: 'Silent' }).click()
    await becomes(() => column(list), ['gone'])
    await press(list, 'All')
    await list.getByRole('searchbox').fill('T-3')
    await sees(list, '1–10 of 10')
    await press(list, 'Device')
    await becomes(async () => (await column(list))[0], 'unit-39')
    await page.reload()
    await becomes(async () => (await column(list))[0], 'unit-39')
  })

  test('hourly averages are the same from readings and from rollups', async (t) => {
    const page = await open(t, 'fleet', { field: 'humidity' })
    const averages = card(page, 'Hourly average')
    const recent = all.filter((it) => it.ts >= new Date(now).toISOString().slice(0, 13))
    const mean = recent.reduce((sum, it) => sum + it.humidity, 0) / recent.length
    async function lastHour() {
      await pressInPlot(averages, ',')
      assert.ok(Math.abs(Number(await averages.locator('.tip b').textContent()) - mean) < 1e-3)
      return new URLSearchParams((await averages.getByRole('link').getAttribute('href')).split('?')[1]).get('statement')
    }
    assert.match(await lastHour(), /FROM readings/)
    server.run(['series', '--rollup', 'humidity'])
    await page.reload()
    assert.match(await lastHour(), /FROM daily/)
    await averages.getByRole('link', { name: 'Open in Query' }).click()
    await page.getByRole('region', { name: 'Results' }).locator('.plot').waitFor()
  })

  test('an anomaly leads to its reading', async (t) => {
    const page = await open(t, 'fleet')
    await sees(card(page, 'Anomalies'), 'No rule is set')
    server.run(['series', '--anomaly', 'temperature > 100'])
    await page.reload()
    await becomes(() => cells(card(page, 'Anomalies')), [['busy', '42 days ago', '140.5']])
    await card(page, 'Anomalies').getByRole('link', { name: 'busy' }).click()
    await becomes(() => plotted(page), 12 * 60 + 1)
  })

  test('seventy days take a column a pixel, and zoom in to one reading', async (t) => {
    const page = await open(t, 'device', { device: 'busy' })
    await becomes(() => plotted(page), 7 * 1440)
    const reply = page.waitForResponse(/fleet\/plot/)
    await press(page, 'All')
    const { count, max } = await (await reply).json()
    assert.ok(count.length <= 1280 && max.includes(140.5))
    await becomes(() => plotted(page), SEVENTY_DAYS)

    // The spike is the only thing that is drawn in the upper half.
    const spike = () => page.locator('canvas').evaluate((canvas) => {
      const { data } = canvas.getContext('2d').getImageData(0, canvas.height / 5, canvas.width, 1)
      const { left, top } = canvas.getBoundingClientRect()
      const at = data.findIndex((red, at) => at % 4 === 0 && data[at + 3] > 0 && data[at + 1] > red + 50)
      return [left + at / 4, top + canvas.height / 5]
    })
    for (let shown = SEVENTY_DAYS; shown > 300; shown = await plotted(page)) {
      const [x, y] = await spike()
      await page.mouse.move(x - 60, y)
      await page.mouse.down()
      await page.mouse.move(x + 60, y)
      await page.mouse.up()
      await becomes(async () => (await plotted(page)) < shown / 5, true)
    }
    await page.mouse.move(...(await spike()))
    await becomes(() => page.locator('.tip').textContent(), `${spikeTime} UTCtemperature140.5`)

    const zoomed = await summary(page).textContent()
    await page.reload()
    await becomes(() => summary(page).textContent(), zoomed)
    await page.locator('.plot').dblclick()
    await becomes(() => plotted(page), SEVENTY_DAYS)
    await pressInPlot(page, '+')
    await becomes(async () => Math.abs((await plotted(page)) - SEVENTY_DAYS / 2) <= 1, true)
    await card(page, 'Last readings in view').getByRole('link').first().click()
    await sees(page.locator('.panel'), 'bucketStart')
  })

  test('a missing device and a scope with no readings say so', async (t) => {
    const page = await open(t, 'device', { device: 'nobody' })
    await sees(page, 'There is no device nobody')
    await page.goto(address(server, 'fleet'))
    await page.getByLabel('Scope').selectOption('vacant._default')
    await sees(page, 'No readings in vacant._default')
  })
})
