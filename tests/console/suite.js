// What each file of tests starts with.

import assert from 'node:assert/strict'
import { join } from 'node:path'
import { address, launch, logIn, newTab, serve } from './support.js'

/** Starts a server and a browser for a file's tests. `open` gives one of them a tab, and fails it for any fault there. */
export async function suite(...options) {
  const [server, browser] = await Promise.all([serve(...options), launch()])
  const finish = () => Promise.all([browser.close(), server.stop()])
  async function open(test, name, fields, login = []) {
    const page = await newTab(browser, server)
    test.after(async () => {
      const folder = process.env.SCREENSHOTS
      if (folder) await page.screenshot({ path: join(folder, `${test.name.replace(/\W+/g, '-')}.png`) })
      await page.close()
      assert.deepEqual(page.faults, [])
    })
    await page.goto(address(server, name, fields))
    if (login) await logIn(page, ...login)
    return page
  }
  return { server, browser, open, finish }
}
