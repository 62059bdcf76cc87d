import assert from 'node:assert/strict'
import { after, describe, test } from 'node:test'
import { suite } from './suite.js'
import { MINUTE, becomes, card, cells, press, readings, sees, serve } from './support.js'

const upstream = await serve('--bucket', 'prod')
const { server, open, finish } = await suite('--forward', `${upstream.connection_string}/prod.iot`)

describe('Store', () => {
  after(() => Promise.all([finish(), upstream.stop()]))
  server.ingest(readings('pump', 180, MINUTE, Date.parse('2026-12-01T02:59:00Z')))

  test('disk use is given by collection', async (t) => {
    const page = await open(t, 'store')
    await sees(page, 'Taking writes')
    await becomes(async () => (await cells(card(page, 'Disk use')))[0]?.slice(0, 2), ['default._default.readings', '3'])
  })

  test('the backlog grows when the cluster goes away', async (t) => {
    const forwarding = card(await open(t, 'store'), 'Forwarding')
    const row = async () => (await cells(forwarding))[0]?.filter((_, index) => [2, 3, 6].includes(index))
    await becomes(row, ['Up to date', '0 buckets', '180'])
    await upstream.stop()
    server.ingest(readings('fan', 120, MINUTE, Date.parse('2026-12-01T02:59:00Z')))
    await becomes(row, ['Failing', '2 buckets', '180'])
    await forwarding.getByRole('alert').waitFor()
  })

  test('the profile shows what appends to a large item would cost', async (t) => {
    server.run(['put', 'units', 'unit::1'], JSON.stringify({ pad: 'x'.repeat(100_000), readings: [] }))
    const page = await open(t, 'store')
    const profile = card(page, 'Traffic profile')
    page.on('dialog', (dialog) => dialog.accept())
    await sees(profile, 'default._default.units')
    await press(profile, 'Start afresh')
    await sees(profile, 'No writes yet')
    for (const value of ['1', '2', '3']) server.run(['mutate', 'units', 'unit::1', '--append', 'readings', value])
    await becomes(async () => (await cells(profile))[0]?.[1], '3')
    assert.match(await profile.locator('.badge.warn').textContent(), /^\d+,\d{3}×$/)
  })

  test('a server that has gone is reported', async (t) => {
    const page = await open(t, 'store')
    await sees(page, 'Taking writes')
    await server.stop()
    await sees(page, 'The server cannot be reached')
  })
})
